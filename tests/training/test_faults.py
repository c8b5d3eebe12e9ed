import errno
import json
import pickle
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

from feature_extraction.features import Features
from feature_extraction.store import Store, write_shard
from nlvl import Localizer
from nlvl.training.plus import PlusRecipe
from nlvl.training.schedule import Schedule

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = {
    "vslnet_plus": ["text=words", "model.scorers=1", "recipe.batch_size=20", "search=glimpse", "search.steps=2"],
    "vslnet": ["model=vslnet"],
    "steps": ["experiment=steps", "text=words", "model.members=1"],
    "s2vt": ["experiment=captions", "model.width=16", "model.longest=6"],
}


class Killed(BaseException):
    pass


def dying_at(epoch, batch=1):
    seed_step = Schedule.seed_step

    def step(schedule, number):
        if (schedule.epoch, number) == (epoch, batch):
            raise Killed
        seed_step(schedule, number)

    return patch.object(Schedule, "seed_step", step)


def weights(run):
    return [path.read_bytes() for path in sorted(run.glob("*.safetensors"))]


@pytest.mark.parametrize("name", RUNS)
def test_an_interrupted_run_ends_with_the_same_weights(train, shapes, tmp_path, name):
    options = *RUNS[name], "trainer.max_epochs=4", "trainer.check_val_every_n_epoch=3"
    whole = train(shapes, tmp_path / "whole", *options).json
    for death in (
        dying_at(0),
        dying_at(1),
        dying_at(3, 0),
        patch("nlvl.inference.model_folder.Model.save", side_effect=Killed),
    ):
        with death, pytest.raises(Killed):
            train(shapes, tmp_path / "broken", *options)
    assert "an unfinished run with other settings" in train(shapes, tmp_path / "broken", *options, "seed=1").err
    resumed = train(shapes, tmp_path / "broken", *options).json
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    assert [point["epoch"] for point in resumed["curve"]] == [point["epoch"] for point in whole["curve"]] == [3, 4]
    assert len({(tmp_path / run / "logs" / "metrics.csv").read_text() for run in ("whole", "broken")}) == 1
    assert train(shapes, tmp_path / "broken", *options).json == resumed


def test_the_same_command_finds_its_run_without_a_run_dir(nlvl, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "train", f"dataset.root={shapes}", "model=vslbase", "trainer.max_epochs=2"
    with dying_at(1), pytest.raises(Killed):
        nlvl(*command)
    assert "Resuming from" in nlvl(*command).err
    assert len(list((tmp_path / "runs").iterdir())) == 1


@pytest.mark.parametrize("edit", ["annotations", "features"])
def test_a_run_does_not_go_on_with_edited_data(train, make_set, tmp_path, edit):
    root, options = (
        make_set({"train": [(f"v{n}", 2, 9, "it") for n in range(5)]}),
        ("model=vslbase", "trainer.max_epochs=2"),
    )
    with dying_at(1, 0), pytest.raises(Killed):
        train(root, tmp_path / "run", *options)
    if edit == "features":
        np.save(root / "features" / "v1.npy", np.ones((20, 6)))
    else:
        (root / "train.csv").write_text((root / "train.csv").read_text().replace(",9,", ",8,"))
    assert "that have changed" in train(root, tmp_path / "run", *options).err


def test_a_loss_that_is_not_finite_names_its_samples_and_keeps_the_checkpoint(train, shapes, tmp_path):
    loss, calls = PlusRecipe.loss, []

    def spoilt(recipe, batch):
        calls.append(recipe)
        return loss(recipe, batch) * (torch.nan if len(calls) == len(recipe) + 1 else 1)

    with patch.object(PlusRecipe, "loss", spoilt):
        result = train(shapes, tmp_path, "text=words", "trainer.max_epochs=3")
    schedule = Schedule(calls[0], seed=0)
    schedule.epoch = 1
    assert f"epoch 2, on the batch of {calls[0].samples(schedule.plan()[0])[0].qid} (line 1)" in result.err
    saved = torch.load(tmp_path / "checkpoint.ckpt", weights_only=True)
    assert saved["progress"]["epochs"] == 1
    assert all(value.isfinite().all() for value in saved["state_dict"].values())


def test_a_full_disk_leaves_earlier_data_whole(train, shapes, tmp_path):
    def half(path, content):
        with path.open("wb") as file:
            file.write(bytes(content)[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    options = "model=vslbase", "trainer.max_epochs=3"
    with dying_at(1), pytest.raises(Killed):
        train(shapes, tmp_path / "run", *options)
    store = Store(shutil.copytree(shapes / "features", tmp_path / "store"))
    before = {path: path.read_bytes() for path in (tmp_path / "run" / "checkpoint.ckpt", *store.path.iterdir())}
    with patch.object(Path, "write_bytes", half):
        assert "checkpoint.ckpt: No space left" in train(shapes, tmp_path / "run", *options).err
        with pytest.raises(OSError, match="No space"):
            write_shard(store.path, store.provenance, [("val000.mp4", np.ones((3, 24)), 3.0)])
    assert all(path.read_bytes() == content for path, content in before.items())
    assert not list(tmp_path.rglob("*.partial"))
    assert train(shapes, tmp_path / "run", *options).code == 0


def test_a_checkpoint_never_runs_code(train, shapes, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with dying_at(1), pytest.raises(Killed):
        train(shapes, tmp_path, "model=vslbase", "trainer.max_epochs=2")
    (tmp_path / "checkpoint.ckpt").write_bytes(pickle.dumps(Trap(), protocol=2))
    assert "not a checkpoint" in train(shapes, tmp_path, "model=vslbase", "trainer.max_epochs=2").err
    assert not (tmp_path / "ran").exists()


def test_two_devices_score_each_query_once(nlvl, train, make_set, tmp_path):
    rows = {
        "train": [(f"t{n}", n, n + 5, f"thing {n}") for n in range(9)],
        "val": [(f"v{n // 2}", n, 9 + n, f"thing {n}") for n in range(5)],
    }
    options = (
        "model=vslnet",
        "recipe.batch_size=3",
        "trainer.max_epochs=2",
        "trainer.devices=2",
        "trainer.accelerator=cpu",
    )
    result = train(make_set(rows), tmp_path / "run", *options)
    assert result.code == 0, result.err
    alone = nlvl("evaluate", tmp_path / "run", "--split", "val", "--no-report", "--json").json
    assert all(alone[name] == value for name, value in result.json["val"].items() if name in alone)
    assert alone["miou"] > 0


def test_devices_share_out_an_epoch_without_repeats(shapes):
    from nlvl.training.launch import compose
    from nlvl.training.run import prepare

    recipe = prepare(compose(["model=vslnet", "recipe.batch_size=9"], root=shapes), torch.device("cpu"))
    alone = {number: batch.spans.tolist() for number, batch in Schedule(recipe, 0)}
    shares = [list(Schedule(recipe, 0, rank, 4)) for rank in range(4)]
    assert len({len(share) for share in shares}) == 1
    assert {
        number: batch.spans.tolist() for share in shares for number, batch in share if number < len(recipe)
    } == alone


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def test_every_released_format_opens_and_answers_as_it_did(folder):
    localizer, features = Localizer.load(folder / "model"), Features([folder / "store"])
    expected = json.loads((folder / "expected.json").read_text())
    answer = localizer.answer(localizer.encode_from(features, expected["video"]), expected["query"], top_k=1)
    np.testing.assert_allclose(answer.moments, expected["moments"], atol=1e-3)
