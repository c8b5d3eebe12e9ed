import json
from importlib.resources import files

import numpy as np
import pytest

from nlvl.training.folder import claim
from nlvl.training.launch import compose

ROWS = [(f"v{number}", 2, 9, f"thing {number}") for number in range(10)]


def weights(run):
    return (run / "weights.safetensors").read_bytes()


def test_the_smallest_cases_train_and_score(nlvl, train, make_set, model, tmp_path):
    """One batch, a moment that is the whole video, a one-row video, and words under four letters."""
    splits = {split: [(f"{split}1", 0, 1, "a man sat"), (f"{split}2", 0, 20, "he ran")] for split in ("train", "test")}
    root = make_set(splits, rows={"train1": 1, "test1": 1})
    assert train(root, tmp_path / "run", *model, "trainer.max_epochs=40", "recipe.lr=2e-3").code == 0
    scores = nlvl("evaluate", tmp_path / "run", "--split", "train", "--json").json
    assert scores["r1@0.7"] == 100
    assert scores["trained_videos"] == 2
    assert nlvl("evaluate", tmp_path / "run", "--json").json["scored"] == 2


def test_one_row_of_one_video_is_enough(train, make_set, model, tmp_path):
    assert (
        train(make_set({"train": [("v", 0, 1, "a man sat")]}, {"v": 1}), tmp_path / "run", *model).json["epochs"] == 1
    )


def test_the_saved_settings_repeat_a_run_exactly(nlvl, run, tmp_path):
    result = nlvl("train", "--config-dir", run, "--config-name", "settings", f"run_dir={tmp_path}")
    assert result.code == 0, result.err
    assert weights(tmp_path) == weights(run)
    assert "val/miou" in (run / "logs" / "metrics.csv").read_text()
    assert list((run / "logs").glob("events.out.tfevents.*"))


def test_neither_memory_nor_validation_changes_the_weights(train, shapes, model, tmp_path):
    common = *model, "trainer.max_epochs=2", "dataset.train_on_all=true"
    train(shapes, tmp_path / "a", *common)
    train(shapes, tmp_path / "b", *common, "dataset.memory_gb=0", "trainer.check_val_every_n_epoch=2")
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_bfloat16_trains(train, shapes, model, tmp_path):
    assert train(shapes, tmp_path, *model, "trainer.precision=bf16-mixed", "trainer.limit_train_batches=1").code == 0


def test_fine_tuning_starts_from_the_earlier_run(train, run, shapes, tmp_path):
    from safetensors.torch import load_file

    result = train(shapes, tmp_path, f"init_from={run}", "recipe.lr=1e-12", "seed=5")
    assert result.code == 0, result.err
    before, after = (load_file(folder / "weights.safetensors") for folder in (run, tmp_path))
    assert all(after[name].allclose(value, atol=1e-6) for name, value in before.items() if "matcher" not in name)


def test_fine_tuning_never_changes_the_experiments_model(train, demo, shapes, tmp_path):
    assert "another architecture" in train(shapes, tmp_path, "experiment=captions", f"init_from={demo[0] / 'run'}").err


def test_the_best_validation_is_the_one_saved(nlvl, train, shapes, tmp_path):
    summary = train(shapes, tmp_path, "model=vslbase", "trainer.max_epochs=6", "recipe.lr=0.02").json
    best = max(point["miou"] for point in summary["curve"])
    assert nlvl("evaluate", tmp_path, "--split", "val", "--json").json["miou"] == pytest.approx(best)


def test_a_sweep_numbers_its_runs(train, shapes, tmp_path):
    summaries = train(shapes, tmp_path, "model=vslbase", "seed=1,2", "-m").json
    assert [summary["run"] for summary in summaries] == [str(tmp_path / "0"), str(tmp_path / "1")]
    assert weights(tmp_path / "0") != weights(tmp_path / "1")


def test_missing_splits_are_carved_and_bad_rows_counted(nlvl, train, make_set, tmp_path):
    root = make_set({"train": [*ROWS, ("gone", 1, 2, "x"), ("bad", 9, 2, "x")]})
    (root / "features" / "gone.npy").unlink()
    summary = train(root, tmp_path / "run", "model=vslnet").json
    assert (summary["train_rows"], summary["left_out"]) == (8, 2)
    videos = json.loads((tmp_path / "run" / "data.json").read_text())["videos"]
    assert sorted(videos["train"] + videos["val"] + videos["test"]) == [video for video, *_ in ROWS]
    assert videos["test"][0][1:] not in json.loads((tmp_path / "run" / "vocabulary.json").read_text())["words"]
    scores = nlvl("evaluate", tmp_path / "run", "--json").json
    assert (scores["total"], scores["trained_videos"]) == (1, 0)
    assert train(root, tmp_path / "all", "model=vslnet", "dataset.train_on_all=true").json["train_rows"] == 10


def test_test_rows_are_never_dropped(nlvl, train, make_set, tmp_path):
    root = make_set({"train": ROWS, "test": [("t1", 1, 5, "x"), ("t2", 5, 1, "x"), ("t3", 1, 5, "")]})
    train(root, tmp_path / "run", "model=vslnet")
    assert "1 of 3" in nlvl("evaluate", tmp_path / "run").out
    for video in ("t1", "t2"):
        (root / "features" / f"{video}.npy").unlink()
    for result in (nlvl("evaluate", tmp_path / "run"), train(root, tmp_path / "again", "model=vslnet")):
        assert result.code == 2
        assert "cannot be scored: t1, t2" in result.err


def test_a_table_without_durations_needs_the_row_rate(nlvl, train, make_set, tmp_path):
    root = make_set({"train": ROWS})
    (root / "train.csv").write_text("video,start,end,query\n" + "\n".join(",".join(map(str, row)) for row in ROWS))
    assert "dataset.seconds_per_row" in train(root, tmp_path / "run", "model=vslnet").err
    assert train(root, tmp_path / "run", "model=vslnet", "dataset.seconds_per_row=0.5").code == 0
    assert nlvl("evaluate", tmp_path / "run", "--json").json["floor"]["span"] == [0.2, 0.9]


def test_queries_with_several_moments_train_on_joined_streams(nlvl, train, make_set, model, tmp_path):
    root = make_set({"train": ROWS})
    (root / "train.csv").unlink()
    entries = (
        {"vid": video, "query": query, "duration": 20, "relevant_windows": [[0, 4], [9, 15]]}
        for video, *_, query in ROWS
    )
    (root / "train.jsonl").write_text("\n".join(map(json.dumps, entries)))
    (root / "slow").mkdir()
    for video, *_ in ROWS:
        np.save(root / "slow" / f"{video}.npy", np.ones((10, 2)))
    assert train(root, tmp_path / "run", *model, f"dataset.features=[{root / 'features'},{root / 'slow'}]").code == 0
    assert nlvl("evaluate", tmp_path / "run", "--json").json["scored"] == 1
    assert "6 wide, not 8" in nlvl("evaluate", tmp_path / "run", "--features", root / "features").err


def test_nothing_is_overwritten(train, run, shapes):
    assert "holds a finished run" in train(shapes, run).err
    assert "not an empty folder" in train(shapes, shapes).err


def test_a_folder_is_refused_while_in_use_and_free_once_its_run_has_died(train, shapes, tmp_path):
    with claim(tmp_path, compose(root=shapes), ""):
        assert "another run is training here" in train(shapes, tmp_path, "model=vslbase").err
    assert train(shapes, tmp_path, "model=vslbase").code == 0


def test_odd_paths_stay_text_in_the_saved_settings(nlvl, shapes, tmp_path):
    root = tmp_path / "it's ${oc.env:HOME}, é=1"
    root.symlink_to(shapes)
    with claim(tmp_path / "a", compose(["model=vslbase", "trainer.max_epochs=1"], root=root), ""):
        result = nlvl("train", "--config-dir", tmp_path / "a", "--config-name", "settings", f"run_dir={tmp_path / 'b'}")
    assert str(root / "train.json") in result.err
    assert result.code == 0


EXPERIMENTS = sorted(
    path.name.removesuffix(".yaml") for path in (files("nlvl.conf") / "experiment").iterdir() if "_" in path.name
)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_is_what_its_name_says(name):
    config, (first, *rest) = compose([f"experiment={name}", "dataset.root=."]), name.split("_")
    if first == "ablation":
        assert (config.dataset.name, config.model.name) == ("charades", "vslbase")
        assert [config.model.encoder, config.model.fusion] == rest
    else:
        assert [config.dataset.name, config.model.name] == [first, *rest]
    assert config.model.highlight == (config.model.name == "vslnet")
    assert (config.text.kind, config.text.character_width) == ("glove", 100 if first == "activitynet" else 50)
