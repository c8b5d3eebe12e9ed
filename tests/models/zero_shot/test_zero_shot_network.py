"""The untrained localizer on made-up features, in which the query "N" is the vector of scene N."""

from types import SimpleNamespace

import numpy as np
import pytest

from feature_extraction.store import Provenance
from nlvl import Localizer
from nlvl.scoring.calibration import REFUSED_FRACTION
from nlvl.spans import iou

DIM = 96
SCENES = np.random.default_rng(0).normal(size=(4000, DIM)).astype(np.float32)


@pytest.fixture(scope="module")
def localizer():
    rng = np.random.default_rng(1)

    def embed(sentences):
        vectors = np.array([SCENES[int(text)] if text.isdecimal() else rng.normal(size=DIM) for text in sentences])
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

    parts = dict.fromkeys(("frames", "batch_size", "prepare", "encode", "preview", "center_text"), 0)
    return Localizer.zero_shot(SimpleNamespace(provenance=Provenance("made up", 2.0, "none"), embed=embed, **parts))


def cut_video(localizer, scenes, scene_seconds=16, clip_seconds=2):
    features = SCENES[np.repeat(scenes, round(scene_seconds / clip_seconds))]
    noise = np.random.default_rng(2).normal(size=features.shape) / 3
    return localizer.encode(features + noise, len(scenes) * scene_seconds)


@pytest.mark.parametrize("clip_seconds", [0.25, 1, 2, 8])
def test_the_answer_does_not_depend_on_the_length_of_a_clip(localizer, clip_seconds):
    (moment,) = localizer.locate(cut_video(localizer, range(9), clip_seconds=clip_seconds), "4", top_k=3)
    assert moment[:2] == (64, 80)


@pytest.mark.parametrize("scene_seconds", [4, 60])
def test_clear_edges_outweigh_the_prior_on_the_length(localizer, scene_seconds):
    (moment,) = localizer.locate(cut_video(localizer, range(8), scene_seconds), "4")
    assert iou(np.array(moment[:2]), np.array([4, 5]) * scene_seconds) > 0.9


def test_an_action_is_found_in_a_video_without_cuts(localizer):
    times = np.arange(40) + 0.5
    action = np.exp(-(((times - 22) / 4) ** 2))[:, None] * SCENES[1] / 2
    noise = np.random.default_rng(0).normal(size=(40, DIM)) / 5
    (moment,) = localizer.locate(localizer.encode(SCENES[0] + action + noise, 40), "1")
    assert iou(np.array(moment[:2]), np.array([18, 26])) > 0.6


def test_strangers_are_refused_as_often_in_two_hours_as_in_two_minutes(localizer):
    strangers = [str(scene) for scene in range(3800, 4000)]
    short = [cut_video(localizer, range(first, first + 8)) for first in range(0, 80, 8)]
    for videos in (short, [cut_video(localizer, range(450))]):
        answers = localizer.answer_many([(video, strangers) for video in videos], top_k=1)
        refused = np.mean([not localizer.matches(answer) for answer in answers])
        assert refused == pytest.approx(REFUSED_FRACTION, abs=0.08)
        assert localizer.locate(videos[0], "5")[0][:2] == (80, 96)


def test_an_answer_does_not_depend_on_its_batch(localizer):
    jobs = [(cut_video(localizer, range(6), 8 * seconds, seconds), ["1", "4"]) for seconds in (2, 2, 4, 1)]
    together = [answer.moments for answer in localizer.answer_many(jobs)]
    alone = [answer.moments for answer in localizer.answer_many(jobs, batch_size=1)]
    np.testing.assert_allclose(together, alone, atol=1e-4)


@pytest.mark.parametrize("features", [SCENES[:1], SCENES[:2], SCENES[[0] * 20], np.zeros((20, DIM))])
def test_a_tiny_still_or_blank_video_is_answered(localizer, features):
    video = localizer.encode(features)
    answer = localizer.answer(video, "0")
    assert np.isfinite([answer.highlight, answer.starts, answer.ends]).all()
    assert 0 <= answer.moments[0].start < answer.moments[0].end <= video.duration
    assert bool(localizer.matches(answer)) == features.any()
