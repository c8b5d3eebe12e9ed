"""A run ends with no worse a model than it began with."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest

from feature_extraction.encoders import choose_encoder
from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.features import Features
from nlvl import Localizer
from nlvl.training.starting_point import gain_needed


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
        with patch("nlvl.training.starting_point.gain_needed", return_value=needed):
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
