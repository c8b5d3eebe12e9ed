import json
import shutil

import numpy as np
import pytest
from manual import python_blocks
from srt_files import srt
from talks import TOPICS, write_talks

from feature_extraction.encoders import build_encoder
from nlvl import Localizer
from nlvl.data.moving_shapes import write_demo
from nlvl.evaluation import evaluate_zero_shot


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def talks(tmp_path):
    return write_talks(tmp_path / "talks", {"val": 3}, feature_dim=32)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """Two videos, of which the first has subtitles. The last annotation is about those."""
    root = tmp_path_factory.mktemp("films")
    write_demo(root, {"train": 2})
    first = min((root / "videos").iterdir())
    said, query = TOPICS[0]
    first.with_suffix(".srt").write_text(srt([(0, 4, TOPICS[1][0]), (4, 10, said), (10, 14, TOPICS[2][0])]))
    rows = [f"{video.stem},1,5,the red square" for video in sorted((root / "videos").glob(f"*{first.suffix}"))]
    (root / "train.csv").write_text("\n".join(["video,start,end,query", *rows, f"{first.stem},4,10,{query}"]))
    return root


def words_alone(talks):
    return ["evaluate", "zero-shot", "--annotations", talks / "val.csv", "--transcripts", talks / "transcripts"]


def test_timed_text_alone_is_scored_beside_the_best_window(nlvl, talks, tmp_path):
    before = sorted(talks.rglob("*"))
    result = nlvl(*words_alone(talks), "--json", "--device", "cpu").json
    assert result["model"] == "zero-shot"
    assert result["miou"] > 50 > result["floor"]["miou"]
    assert (result["best_window"]["seconds"], result["best_window"]["miou"]) == (8, 100)
    assert result["answered"] > 80
    assert "best window (8 s)" in (tmp_path / "zero-shot-results" / "report-file-val.html").read_text()
    assert nlvl("score", result["predictions"], talks / "val.csv", "--json").json["miou"] == pytest.approx(
        result["miou"]
    )
    assert sorted(talks.rglob("*")) == before


def test_a_video_without_words_stops_timed_text_alone(nlvl, talks):
    (talks / "transcripts" / "val1.srt").write_text(srt([(0, 5, "[Music]")]))
    result = nlvl(*words_alone(talks))
    assert result.code == 2
    assert "val.csv:8" in result.err and "no subtitles with words for video val1" in result.err


def test_released_features_take_their_rate_from_the_duration(towers, tmp_path):
    encoder = build_encoder(str(towers))
    wanted, other = encoder.embed(["the red square", "a blue cross moves"])
    (tmp_path / "features").mkdir()
    for video, num_clips in (("fine", 40), ("coarse", 10)):
        is_inside = (np.arange(num_clips) * 5 // num_clips) == 2
        np.save(tmp_path / "features" / f"{video}.npy", np.where(is_inside[:, None], wanted, other))
    (tmp_path / "val.csv").write_text(
        "video,start,end,query,video_duration\nfine,16,24,the red square,40\ncoarse,16,24,the red square,40"
    )
    result = evaluate_zero_shot("val.csv", features="features", encoder=str(towers), budgets=0.5, policies="uniform")
    assert (result.best_window.seconds, result.baselines["best_window"].values["miou"]) == (8, 100)
    assert list(result.baselines) == ["all_clips", "best_window", "floor"]
    assert result.sweep[0].clips == (20 + 5) / 2


def test_features_and_transcripts_are_merged_as_in_locate(talks, towers):
    result = evaluate_zero_shot(
        talks / "val.csv", features=talks / "features", encoder=str(towers), transcripts=talks / "transcripts"
    )
    localizer = Localizer.zero_shot(str(towers))
    video = localizer.encode(talks / "features" / "val0.npy", 48, transcript=talks / "transcripts" / "val0.srt")
    answers = [localizer.answer(video, annotation.query, top_k=10) for annotation in result.annotations[:6]]
    for annotation, answer in zip(result.annotations, answers):
        assert np.allclose(result.moments[annotation.qid], answer.moments, atol=1e-4)
    assert any("speech" in answer.reason(answer.moments[0]).streams for answer in answers)
    assert result.notes.videos_with_words == 3


def test_video_files_and_their_store_give_the_same_answers(nlvl, films, towers):
    from_files = evaluate_zero_shot(films / "train.csv", encoder=str(towers))
    assert nlvl("extract", films / "videos", "--out", "store", "--encoder", towers).code == 0
    from_store = evaluate_zero_shot(films / "train.csv", features="store")
    assert from_files.notes == from_store.notes
    assert from_files.notes.videos_with_words == 1
    spoken = from_files.annotations[-1]
    answer = Localizer.zero_shot(str(towers)).answer(films / "videos" / f"{spoken.video}.mp4", spoken.query)
    assert "speech" in answer.reason(answer.moments[0]).streams
    assert from_files.moments[spoken.qid][0] == pytest.approx(answer.moments[0], abs=1e-4)
    assert from_files.overlaps == pytest.approx(from_store.overlaps, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "holds no video of"),
        (["--features", "features"], "name the video-text encoder"),
        (["--features", "narrow", "--encoder", "TOWERS"], "have 5 dimensions, and the text tower of"),
        (["--features", "features", "--videos", "."], "not both"),
        (["--features", "features", "--features", "narrow"], "takes one --features"),
        (["--transcripts", "narrow"], "has no .srt or .vtt file"),
        (["--transcripts", "transcripts", "--speech"], "there are none here"),
        (["--transcripts", "transcripts", "--encoder", "xclip"], "needs pictures"),
        (["--transcripts", "transcripts", "--budget", "0.1"], "only words are searched"),
        (["--split", "val"], "--split or --annotations"),
    ],
)
def test_inputs_that_do_not_fit_get_one_message(nlvl, talks, towers, monkeypatch, options, message):
    monkeypatch.chdir(talks)
    (talks / "narrow").mkdir()
    np.save(talks / "narrow" / "val1.npy", np.ones((4, 5)))
    options = [towers if option == "TOWERS" else option for option in options]
    result = nlvl("evaluate", "zero-shot", "--annotations", "val.csv", *options)
    assert result.code == 2
    assert message in result.err and len(result.err.splitlines()) == 1
    assert not (talks / "zero-shot-results").exists()


def test_a_run_may_be_named_zero_shot(nlvl, train, make_set, talks):
    assert "--annotations" in nlvl("evaluate", "zero-shot").err
    root = make_set({split: [(split, 2, 6, "a dog")] for split in ("train", "val", "test")})
    assert train(root, "zero-shot", "model=vslbase").code == 0
    assert nlvl("evaluate", "zero-shot", "--json", "--no-report").json["model"] == "vslbase"
    explicit = nlvl("evaluate", "./zero-shot", "--annotations", root / "val.csv", "--json", "--no-report")
    assert explicit.json["model"] == "vslbase"
    untrained = nlvl(*words_alone(talks), "--json", "--no-report")
    assert json.loads(untrained.out)["model"] == "zero-shot"
    assert "./zero-shot" in untrained.err
    assert "is for `nlvl evaluate zero-shot`" in nlvl("evaluate", "./zero-shot", "--encoder", "xclip").err


def test_the_documented_program_runs(films, towers, monkeypatch, capsys):
    shutil.copytree(films, "my-set")
    monkeypatch.setattr("nlvl.evaluation.zero_shot_inputs.DEFAULT", str(towers))
    (code,) = python_blocks("evaluation.md")
    exec(code, {})
    assert len(list(map(float, capsys.readouterr().out.split()))) == 3
