"""A run that reports success has made the model that was asked for, and no worse a one than it began with."""

import json
import os
import shutil
import signal
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from feature_extraction.encoders import choose_encoder
from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.features import Features
from nlvl import Localizer
from nlvl.training.plus import PlusRecipe
from nlvl.training.schedule import Schedule
from nlvl.training.starting_point import gain_needed


def test_sigterm_fails_the_run_and_the_same_command_finishes_it(train, shapes, tmp_path):
    seed_step = Schedule.seed_step

    def step(schedule, number):
        if schedule.epoch == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        seed_step(schedule, number)

    options = "model=vslbase", "trainer.max_epochs=3"
    handler = signal.getsignal(signal.SIGTERM)
    with patch.object(Schedule, "seed_step", step):
        stopped = train(shapes, tmp_path, *options)
    assert (stopped.code, stopped.out) == (143, "")
    assert "SIGTERM" in stopped.err
    assert signal.getsignal(signal.SIGTERM) == handler
    assert "Resuming" in train(shapes, tmp_path, *options).err


@pytest.mark.parametrize(
    "key", ["recipe.optimizer", "logger", "model.depth", "dataset.split", "dataset.columns.label", "text.x", "search.x"]
)
def test_an_unknown_key_is_refused(train, shapes, tmp_path, key):
    for sweep in ((), ("-m",)):
        result = train(shapes, tmp_path / "run", "model=vslbase", f"+{key}=sgd", *sweep)
        assert (result.code, result.out) == (2, "")
        assert f"{key} is not a setting" in result.err


@pytest.mark.parametrize("override", ["trainer.limit_train_batches=0", "trainer.max_steps=0"])
def test_a_run_without_a_step_saves_no_model(train, shapes, tmp_path, override):
    assert train(shapes, tmp_path, "model=vslbase", override).code == 2
    assert not (tmp_path / "model.json").exists()


def test_a_setting_that_is_newer_than_a_run_does_not_strand_it(train, shapes, tmp_path):
    train(shapes, tmp_path, "model=vslbase")
    settings = tmp_path / "settings.yaml"
    settings.write_text(settings.read_text().replace("  splits_share_videos: false\n", ""))
    assert "finished already" in train(shapes, tmp_path, "model=vslbase").err
    assert "other settings" in train(shapes, tmp_path, "model=vslbase", "dataset.splits_share_videos=true").err


def test_the_best_weights_are_kept_with_their_buffers(train, shapes, tmp_path):
    loss = PlusRecipe.loss
    at_validation = []

    def drifting(recipe, batch):
        recipe.network.matcher.row_mean = recipe.network.matcher.row_mean + 0.01
        return loss(recipe, batch)

    def falling(recipe, predictions):
        at_validation.append(recipe.network.matcher.row_mean.clone())
        return {"miou": 10.0 - len(at_validation)}

    with patch.object(PlusRecipe, "loss", drifting), patch.object(PlusRecipe, "score", falling):
        train(shapes, tmp_path, "text=words", "model.scorers=1", "trainer.max_epochs=2")
    assert not torch.equal(*at_validation)
    assert torch.equal(load_file(tmp_path / "weights.safetensors")["matcher.row_mean"], at_validation[0])


@pytest.fixture(scope="module")
def aligned(nlvl, shapes, towers, tmp_path_factory):
    """The shapes, with features from an encoder that has a text tower."""
    root = tmp_path_factory.mktemp("aligned") / "set"
    shutil.copytree(shapes, root, ignore=shutil.ignore_patterns("features"))
    nlvl("extract", root / "videos", "--out", root / "features", "--encoder", towers, "--seconds-per-row", 1)
    return root


def answers(localizer, root):
    video = localizer.encode_from(Features(root / "features"), "test000")
    moments = [localizer.answer(video, query).moments for query in ("red square", "the blue cross moves up")]
    return moments, localizer.threshold


def zero_shot_on(root):
    return Localizer.zero_shot(choose_encoder(None, EncoderOptions(), root / "features"))


@pytest.mark.parametrize("videos", [3, 4])
def test_a_few_labels_train_nothing_and_change_no_answer(train, aligned, tmp_path, videos):
    root = tmp_path / "set"
    root.mkdir()
    entries = json.loads((aligned / "train.json").read_text())
    (root / "train.json").write_text(json.dumps(dict(list(entries.items())[:videos])))
    result = train(root, tmp_path / "run", f"dataset.features={aligned / 'features'}")
    assert (result.json["epochs"], result.json["kept"]) == (0, "zero_shot")
    assert "Nothing was trained" in result.err
    assert answers(Localizer.load(tmp_path / "run"), aligned) == answers(zero_shot_on(aligned), aligned)


def test_training_replaces_its_start_only_on_a_clear_gain(train, aligned, tmp_path):
    def run(name, needed, *overrides):
        with patch("nlvl.training.run.gain_needed", return_value=needed):
            summary = train(aligned, tmp_path / name, "model.scorers=1", "trainer.max_epochs=3", *overrides).json
        assert [point["epoch"] for point in summary["curve"]] == [0, 1, 2, 3]
        return summary["kept"], answers(Localizer.load(tmp_path / name), aligned)

    untrained = answers(zero_shot_on(aligned), aligned)
    assert run("unclear", 100) == ("zero_shot", untrained)
    kept, trained = run("clear", -100)
    assert kept == "trained"
    assert trained != untrained
    assert run("tuned", 100, f"init_from={tmp_path / 'clear'}") == ("init_from", trained)


def test_luck_rarely_passes_for_a_gain():
    rng = np.random.default_rng(0)
    videos = np.repeat(list("abcd"), 5)
    lucky = np.r_[90.0, 90.0, np.zeros(18)]
    steady = 20 + rng.normal(size=20) * 10
    assert lucky.mean() < gain_needed(lucky, videos)
    many = np.r_[lucky, np.zeros(300)]
    assert many.mean() <= gain_needed(many, np.arange(len(many)))
    assert steady.mean() > gain_needed(steady, videos)
    chance = 20 * (rng.normal(size=(1000, 4)).repeat(5, axis=1) + rng.normal(size=(1000, 20)))
    assert np.mean([gains.mean() > gain_needed(gains, videos) for gains in chance]) < 0.04
