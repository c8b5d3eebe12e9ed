import json
import re
import shutil
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from videos import DURATION, FRAMES, SENTENCES, SPANS, write

from feature_extraction.encoders.motion import MotionEncoder
from feature_extraction.store import Provenance
from feature_extraction.video import VideoFile
from nlvl import Localizer
from nlvl.spans import iou


@pytest.fixture
def locate(nlvl, demo):
    return lambda *given: nlvl("locate", *given, "--model", demo[0] / "run")


def test_many_queries_no_match_and_a_cut(locate, film, tmp_path):
    (tmp_path / "queries.txt").write_text(f"\ufeff{SENTENCES[1]}\r\n\r\nthe purple moon\r\n")
    result = locate(film, SENTENCES[0], "--queries", tmp_path / "queries.txt", "--cut", tmp_path / "cut.mp4", "--json")
    first, second, absent = result.json
    assert list(first) == ["query", "moments", "clips_encoded", "clips_total"]
    for found, span in zip((first, second), SPANS):
        (moment,) = found["moments"]
        assert moment["video"] == film.name
        assert iou(np.array([moment["start"], moment["end"]]), np.array(span)) > 0.7
    assert absent["moments"] == []
    assert VideoFile(tmp_path / "cut-2.mp4").duration == pytest.approx(moment["end"] - moment["start"], abs=0.2)
    printed = locate(film, SENTENCES[0], "the purple moon", "--plot", tmp_path / "plot.pdf").out
    assert re.search(r"0:0\d\.\d - 0:0\d\.\d +score \d\.\d\d\nthe purple moon\n  no match", printed)
    assert (tmp_path / "plot-1.pdf").read_bytes().startswith(b"%PDF")


def test_features_are_cached_by_content(locate, film, tmp_path):
    before = locate(film, SENTENCES[0], "--json").json
    copy = shutil.copy(film, tmp_path / film.name)
    with patch.object(MotionEncoder, "encode", side_effect=AssertionError("not cached")):
        assert locate(copy, SENTENCES[0], "--json").json == before
    assert locate(write(copy, FRAMES[:8]), SENTENCES[0], "--json").json[0]["clips_total"] == 2


def test_a_folder_and_its_store_rank_alike(nlvl, locate, tmp_path):
    folder = tmp_path / "videos"
    cut = round(SPANS[0][1] * 4)
    write(folder / "without.mp4", FRAMES[cut:])
    write(folder / "with.mp4")
    nlvl("extract", folder, "--out", tmp_path / "store", "--encoder", "motion")
    (folder / "bad.mp4").touch()
    in_folder, in_store = (
        locate(path, SENTENCES[0], "--top-k", 4, "--threshold", 0, "--json") for path in (folder, tmp_path / "store")
    )
    assert (in_folder.code, in_store.code) == (1, 0)
    assert in_folder.json == in_store.json
    assert locate(folder, SENTENCES[0], "--budget", 5, "--json").json[0]["clips_encoded"] == 10
    moments = in_store.json[0]["moments"]
    assert moments[0]["video"] == "with.mp4"
    assert [one["score"] for one in moments] == sorted((one["score"] for one in moments), reverse=True)


def test_zero_shot_runs_on_any_clip_family_model(nlvl, film, towers, tmp_path):
    options = SENTENCES[0], "--threshold", 0, "--json"
    (found,) = nlvl("locate", film, "--encoder", towers, *options).json
    assert 0 <= found["moments"][0]["start"] < found["moments"][0]["end"] <= DURATION
    nlvl("extract", film, "--out", tmp_path, "--encoder", towers)
    assert nlvl("locate", tmp_path, *options).json == [found]
    (cheap,) = nlvl("locate", film, "--encoder", towers, "--budget", "30%", *options).json
    assert 0 < cheap["clips_encoded"] <= 0.3 * cheap["clips_total"]
    assert nlvl("locate", film, "red " * 20, "--encoder", towers, *options[1:]).json[0]["moments"]
    assert "cannot read sentences" in nlvl("locate", film, "red", "--encoder", "motion").err


def assert_zero_shot_tells_scenes_apart(scenes, rng):
    """The query "N" is embedded as `scenes[N]`. The video shows scene 2 twice, and never scene 11."""
    order = [0, 1, 2, 3, 4, 5, 2, 6, 7]
    features = scenes[np.repeat(order, 6)] + rng.normal(size=(54, 64)) / 3

    def embed(sentences):
        vectors = np.array(
            [scenes[int(text)] if text.isdecimal() else rng.normal(size=64) for text in sentences], np.float32
        )
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    parts = dict.fromkeys(("frames", "batch_size", "prepare", "encode", "preview", "center_text"), 0)
    localizer = Localizer.zero_shot(
        SimpleNamespace(provenance=Provenance("made up", 2.0, "none"), embed=embed, **parts)
    )
    video = localizer.encode(features)
    assert [moment[:2] for moment in localizer.locate(video, "4", top_k=3)] == [(48, 60)]
    assert sorted(moment[:2] for moment in localizer.locate(video, "2", top_k=3)) == [(24, 36), (72, 84)]
    assert localizer.locate(video, "11") == []


def test_zero_shot_finds_a_scene_refuses_a_stranger_and_sees_a_repeat():
    rng = np.random.default_rng(0)
    assert_zero_shot_tells_scenes_apart(rng.normal(size=(12, 64)), rng)


def test_zero_shot_tells_orthogonal_scenes_apart():
    assert_zero_shot_tells_scenes_apart(8 * np.eye(12, 64), np.random.default_rng(0))


def test_a_folder_of_videos_and_one_table_train_from_the_zero_shot_answers(nlvl, train, shapes, towers, tmp_path):
    root = tmp_path / "set"
    lines = ["Video;Start;End;Query"]
    shutil.copytree(shapes / "videos", root, ignore=shutil.ignore_patterns("val*", "test*"))
    for video, entry in json.loads((shapes / "train.json").read_text()).items():
        lines += [
            f"{video}.mp4;{start};{end};{query}" for (start, end), query in zip(entry["timestamps"], entry["sentences"])
        ]
    (root / "labels.csv").write_text("\n".join(lines))
    result = train(root, tmp_path / "run", f"dataset.encoder={towers}", "recipe.lr=1e-9", "model.scorers=1")
    assert "keeps the zero-shot answers" in result.err
    film = root / "train003.mp4"
    trained, untrained = (
        nlvl("locate", film, *SENTENCES, *how, "--threshold", 0, "--json").json
        for how in (("--model", tmp_path / "run"), ("--encoder", towers))
    )
    for ours, theirs in zip(trained, untrained, strict=True):
        assert [ours["moments"][0][end] for end in ("start", "end")] == [
            theirs["moments"][0][end] for end in ("start", "end")
        ]
    film.write_text("spoilt")
    assert "train003.mp4: not a video" in train(root, tmp_path / "again").err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "give a query"),
        ([" "], "the query is empty"),
        (["red", "--budget", "lots"], "the budget is 'lots'"),
        (["red", "--budget", "150%"], "the budget is"),
        (["red", "--policy", "uniform"], "needs a budget"),
        (["red", "--policy", "best", "--budget", "4"], "no policy is named"),
        (["red", "--policy", "glimpse", "--budget", "4"], "search=glimpse"),
        (["red", "--cut", "out.gif"], "written as one of"),
        (["red", "--cut", "."], "written as one of"),
        (["red", "--encoder", "xclip"], "leave out --encoder"),
        (["red", "--device", "abacus"], "cannot be used"),
    ],
)
def test_a_mistake_gets_a_message(locate, film, given, message):
    result = locate(film, *given)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
