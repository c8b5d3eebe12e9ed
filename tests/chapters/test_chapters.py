import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch
from videos import DURATION, SENTENCES, SPANS, write

from benchmarks.spoken_steps import write_spoken_steps
from nlvl.chapters.change_points import change_points
from nlvl.chapters.formats import FORMATS, Chapter
from nlvl.data.annotations import read_annotations
from nlvl.data.subtitles import read_subtitles
from nlvl.inference.model_folder import Model

SMALL_CAPTIONER = "experiment=captions", "model.width=48", "model.embedding=32", "model.frames=3", "model.dropout=0"


def srt(cues):
    return "".join(
        f"{at}\n0:00:{start:06.3f} --> 0:00:{end:06.3f}\n{text}\n\n" for at, (start, end, text) in enumerate(cues, 1)
    )


@pytest.fixture(scope="module")
def captioner(train, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("captioner")
    result = train(
        demo[0] / "data",
        folder,
        *SMALL_CAPTIONER,
        "trainer.max_epochs=12",
        "recipe.lr=0.01",
        "trainer.check_val_every_n_epoch=12",
    )
    assert result.code == 0, result.err
    return folder


def test_change_points_find_scenes_and_leave_a_still_alone():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(4, 16)), [5, 9, 4, 12], axis=0) + rng.normal(size=(30, 16)) / 4
    assert change_points(rows, 60.0).tolist() == [10, 28, 36]
    assert not len(change_points(1 + rng.normal(size=(30, 16)) / 100, 60.0))
    assert not len(change_points(rows[:1], 2.0))


def test_chapters_are_contiguous_and_titled_from_speech_or_by_number(nlvl, tmp_path):
    film = write(tmp_path / "film.mp4", rate=1)
    numbered = nlvl("chapters", film, "--encoder", "motion", "--json").json
    assert [one["title"] for one in numbered] == [f"Step {at}" for at in range(1, len(numbered) + 1)]
    assert (numbered[0]["start"], numbered[-1]["end"]) == (0, 4 * DURATION)
    assert len(numbered) > 2
    assert all(first["end"] == second["start"] < second["end"] for first, second in pairwise(numbered))
    (tmp_path / "film.en.srt").write_text(
        srt([(numbered[1]["start"], numbered[1]["end"], "Step two: fold it over. Then wait.")])
    )
    assert nlvl("chapters", film, "--encoder", "motion", "--json").json[1]["title"] == "fold it over"


def test_each_format_keeps_titles_as_text(tmp_path):
    chapters = [
        Chapter(0, 4, "hello"),
        Chapter(4, 65.5, "a <b> --> c & d"),
        Chapter(65.5, 3700, "wait"),
        Chapter(3700, 3702, "bye"),
    ]
    (tmp_path / "c.vtt").write_text(FORMATS["vtt"](chapters))
    assert read_subtitles(tmp_path / "c.vtt") == chapters
    assert FORMATS["youtube"](chapters) == "0:00 a <b> --> c & d\n1:05 wait"
    assert FORMATS["table"](chapters).endswith("1:01:40.0 - 1:01:42.0  bye")


def test_the_transcript_raises_f1_where_only_speech_marks_the_steps(nlvl, train, tmp_path):
    write_spoken_steps(tmp_path / "set", {"train": 16, "val": 4, "test": 6})
    options = "experiment=steps", "text=words", "text.word_width=32", "model.members=1", "trainer.max_epochs=25"
    assert train(tmp_path / "set", tmp_path / "run", *options, "trainer.check_val_every_n_epoch=25").code == 0
    report = nlvl("evaluate", tmp_path / "run", "--json").json
    assert report["f1"] > 25 + max(report[name]["f1"] for name in ("no_transcript", "training_free", "even_split"))
    assert "step" not in json.loads((tmp_path / "run" / "vocabulary.json").read_text())["words"]
    found = nlvl(
        "chapters",
        tmp_path / "set" / "features",
        "--video",
        "test0",
        "--model",
        tmp_path / "run",
        "--transcript",
        tmp_path / "set" / "test0.srt",
        "--json",
    )
    assert len(found.json) > 2
    assert (
        "this takes a model for locate"
        in nlvl("locate", tmp_path / "set" / "features", "stir", "--model", tmp_path / "run").err
    )


def test_s2vt_beats_the_most_frequent_sentence_and_titles_chapters(nlvl, captioner, film):
    report = nlvl("evaluate", captioner, "--json").json
    assert all(
        report["ci95"][name][0] > report["most_frequent"]["ci95"][name][1] for name in ("meteor", "bleu", "cider")
    )
    assert "NLTK" in report["implementations"]["meteor"]
    assert report["copied"] > 90
    titles = [chapter["title"] for chapter in nlvl("chapters", film, "--captioner", captioner, "--json").json]
    assert set(titles) & set(SENTENCES)


def test_greedy_search_follows_the_likeliest_word_and_a_beam_ignores_its_batch(captioner):
    network = Model.load(captioner).network
    clips = torch.rand(6, 3, 24, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        for clip, words in zip(clips, network.decode(clips, beam=1)):
            assert network(clip[None], torch.tensor([words]))[0, 0].argmax(dim=1).tolist() == [*words, 0]
        assert network.decode(clips, beam=4) == [network.decode(clip[None], beam=4)[0] for clip in clips]


def test_two_streams_are_fused_by_weight(train, shapes, tmp_path):
    streams = f"dataset.features=[{shapes / 'features'},{shapes / 'features'}]"
    assert train(shapes, tmp_path, *SMALL_CAPTIONER, streams, "model.first_stream=1").code == 0
    network = Model.load(tmp_path).network
    clips = torch.rand(4, 3, 48)
    other = torch.cat([clips[..., :24], 50 * torch.randn(4, 3, 24)], dim=2)
    assert network.decode(clips, 2) == network.decode(other, 2)
    network.fusion = network.fusion.flip(0)
    assert network.decode(clips, 2) != network.decode(other, 2)


@pytest.fixture
def downloads(shapes, tmp_path):
    """A folder as yt-dlp leaves it."""
    folder = tmp_path / "downloads"
    folder.mkdir()

    def add(name, title, cues, **info):
        (folder / f"{name}.info.json").write_text(json.dumps({"title": title, **info}))
        if cues:
            (folder / f"{name}.en.srt").write_text(srt(cues))

    for video, entry in json.loads((shapes / "train.json").read_text()).items():
        steps = enumerate(zip(entry["timestamps"], entry["sentences"]), 1)
        add(
            f"-{video} [v1.0]",
            "How to move",
            [(*span, f"Step {at}: {text}.") for at, (span, text) in steps],
            duration=entry["duration"],
        )
        shutil.copy(shapes / "videos" / f"{video}.mp4", folder / f"-{video} [v1.0].mp4")
    counted = [(*span, f"step {at} go on") for at, span in enumerate(SPANS, 1)]
    add("vlog", "My day", counted)
    add("silent", "How to sit", [])
    add("chatty", "5 ways to sit", [(0, 5, "just sit")])
    add("muddled", "How to sit", [(0, 5, "step one"), (9, 12, "step three"), (20, 22, "step two")])
    (folder / "broken.info.json").write_text("{")
    marks = [{"start_time": 0, "title": "Intro"}, {"start_time": 12, "title": "Step 1: =SUM(A1)"}]
    overview = [
        (0, 3, "step one is easy, step two is hard"),
        (14, 16, "the first step is to add"),
        (40, 44, "second step: check the sum"),
    ]
    add("marked", "HOW TO add", overview, duration=50, chapters=marks)
    shutil.copy(shapes / "videos" / "val000.mp4", folder / "marked.mp4")
    return folder


def test_mined_steps_train_a_boundary_model_and_a_localizer(nlvl, train, downloads, tmp_path):
    report = nlvl("mine", downloads, "--out", downloads / "steps.csv", "--json").json
    left = {one["video"]: one["reason"] for one in report["videos"] if not one["kept"]}
    reasons = {
        "vlog": "not a how-to",
        "silent": "no subtitles",
        "chatty": "no steps",
        "muddled": "1, 3, 2",
        "broken": "not valid JSON",
    }
    assert left.keys() == reasons.keys()
    assert all(reason in left[video] for video, reason in reasons.items())
    assert "'=SUM(A1)" in (downloads / "steps.csv").read_text()
    rows = read_annotations(downloads / "steps.csv")
    assert [(row.query, *row.spans) for row in rows[-2:]] == [("=SUM(A1)", (12, 40)), ("check the sum", (40, 50))]
    for suffix in ("json", "jsonl"):
        nlvl("mine", downloads, "--out", tmp_path / f"steps.{suffix}")
        assert [(row.video, row.query, row.spans) for row in read_annotations(tmp_path / f"steps.{suffix}")] == [
            (row.video, row.query, row.spans) for row in rows
        ]
    assert "a new .csv" in nlvl("mine", downloads, "--out", downloads / "steps.csv").err
    for name, options in {"steps": ["experiment=steps"], "finder": []}.items():
        result = train(downloads, tmp_path / name, "dataset.encoder=motion", "text=words", *options)
        assert result.code == 0, result.err
        assert nlvl("evaluate", tmp_path / name, "--no-report", "--json").json["scored"]
    assert Model.load(tmp_path / "steps").shape.listens
