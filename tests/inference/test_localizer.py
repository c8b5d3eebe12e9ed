import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

from feature_extraction.features import Features
from feature_extraction.store import Provenance, write_shard
from nlvl import InputError, Localizer
from nlvl.data.annotations import read_annotations
from nlvl.data.moving_shapes import EVENTS
from nlvl.data.records import by_video
from nlvl.spans import iou

QUERIES = ["a man sat", "the red square moves left", "the extraordinarily green triangle moves up, then down again"]
WIDTH = 24


@pytest.fixture(scope="module")
def trained(demo):
    """The demo's localizer, features and test rows."""
    folder, _ = demo
    return (
        Localizer.load(folder / "run"),
        Features([folder / "data/features"]),
        read_annotations(folder / "data/test.json"),
    )


def test_an_answer_is_the_same_alone_and_in_any_batch(run):
    localizer, rng = Localizer.load(run), np.random.default_rng(0)
    videos = [localizer.encode(rng.random((rows, WIDTH)), rows * 0.9, trust=True) for rows in (1, 7, 33, 33, 200, 2)]
    alone = [localizer.answer(video, query, top_k=3) for video in videos for query in QUERIES]
    for batch_size in (2, 5, 64):
        together = list(localizer.answer_many([(video, QUERIES) for video in videos], 3, batch_size))
        assert len(together) == len(alone)
        for one, other in zip(alone, together):
            np.testing.assert_allclose(one.moments, other.moments, atol=1e-3)
            np.testing.assert_allclose(one.highlight, other.highlight, atol=1e-4)
    for answer, video in zip(alone, (video for video in videos for _ in QUERIES)):
        assert all(0 <= start < end <= video.duration and 0 <= score <= 1 for start, end, score in answer.moments)
        assert sorted(answer.moments, key=lambda moment: -moment.score) == answer.moments
        assert len(answer.highlight) == len(video.features)


def test_sentences_that_do_not_happen_get_no_match(trained):
    localizer, features, rows = trained
    sentences = [f"the {colour} {shape} moves {direction}" for colour, shape, direction in EVENTS]
    found = {True: [], False: []}
    for name, own in list(by_video(rows).items())[:15]:
        video = localizer.encode_from(features, name)
        for sentence in sentences:
            found[any(row.query == sentence for row in own)].append(bool(localizer.locate(video, sentence)))
        assert localizer.locate(video, "the purple moon", threshold=0)
    assert np.mean(found[True]) > 0.85
    assert np.mean(found[False]) < 0.1


@pytest.mark.parametrize("index", range(3))
def test_a_model_trained_on_short_videos_searches_two_hours(trained, index):
    localizer, features, rows = trained
    target = rows[index]
    # Among a thousand events, the demo's model takes some that differ in shape alone for the target. This is a test
    # of the windows, so the filler has none of the target's colour and direction.
    twins = {row.video for row in rows if row.query.split()[1::3] == target.query.split()[1::3]}
    filler = np.concatenate([features.read(name) for name in by_video(rows) if name not in twins] * 10)[:3600]
    needle = features.read(target.video)
    video = localizer.encode(np.concatenate([filler, needle, filler, needle]))
    moments, highlight = localizer.answer(video, target.query, top_k=10)
    truths = np.array(target.spans) + np.array([[3600], [7200 + len(needle)]])
    hits = iou(np.array(moments)[:, None, :2], truths) > 0.5
    assert hits[0].any()
    assert hits.any(axis=0).all()
    assert len(highlight) == video.duration
    assert highlight[truths.mean(axis=1).astype(int)].min() > 0.5 > highlight.mean()


def test_a_blind_twin_ignores_the_video(train, shapes, model, tmp_path):
    train(shapes, tmp_path, *model, "model.blind=true")
    localizer, rng = Localizer.load(tmp_path), np.random.default_rng(0)
    first, second = (
        localizer.answer(localizer.encode(rng.random((30, WIDTH)), trust=True), QUERIES[1]) for _ in range(2)
    )
    assert first.moments == second.moments


def test_bad_input_is_refused(trained, tmp_path):
    localizer, *_ = trained
    write_shard(tmp_path, Provenance("other", 1.0), [("v", np.ones((5, WIDTH)), 5.0)])
    video = localizer.encode(np.ones((5, WIDTH)), trust=True)
    for call, message in [
        (lambda: localizer.encode(np.ones((5, 3))), "3 wide, but the model takes 24"),
        (lambda: localizer.encode(np.full((5, WIDTH), np.nan)), "not finite"),
        (lambda: localizer.encode(np.ones((5, WIDTH)), duration=0, trust=True), "need a duration"),
        (lambda: localizer.encode("film.mp4"), "film.mp4: no such file"),
        (lambda: localizer.encode_from(Features([tmp_path]), "v"), "come from other .* trained on motion"),
        (lambda: localizer.locate(video, " "), "the query is empty"),
        (lambda: localizer.locate(video, "word " * 129), "over the limit"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_damaged_and_newer_model_folders_are_refused(demo, tmp_path):
    folder = Path(shutil.copytree(demo[0] / "run", tmp_path / "run"))
    (folder / "weights.safetensors").write_bytes(b"half")
    with pytest.raises(InputError, match="damaged"):
        Localizer.load(folder)
    (folder / "model.json").write_text(json.dumps({"format": 99, "model": {}}))
    with pytest.raises(InputError, match="newer nlvl"):
        Localizer.load(folder)


def test_an_answer_waits_for_every_copy_to_a_device_that_is_not_cuda(run, towers, film):
    to = torch.Tensor.to
    hurried = []

    def watched(tensor, *arguments, **options):
        hurried.append(options.get("non_blocking", False))
        return to(tensor, *arguments, **options)

    with patch.object(torch.Tensor, "to", watched):
        for localizer in (Localizer.load(run, "cpu"), Localizer.zero_shot(str(towers), "cpu")):
            localizer.answer(film, QUERIES[1])
    assert set(hurried) == {False}
