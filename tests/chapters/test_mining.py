import json
import shutil

import pytest
from srt_files import srt
from videos import SPANS

from nlvl.data.annotations import read_annotations
from nlvl.inference.model_folder import load_model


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
            [(*span, f"Step {number}: {text}.") for number, (span, text) in steps],
            duration=entry["duration"],
        )
        shutil.copy(shapes / "videos" / f"{video}.mp4", folder / f"-{video} [v1.0].mp4")
    counted = [(*span, f"step {number} go on") for number, span in enumerate(SPANS, 1)]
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


def labels_in(path):
    return [(annotation.video, annotation.query, annotation.spans) for annotation in read_annotations(path)]


def test_mined_steps_train_a_boundary_model_and_a_localizer(nlvl, train, downloads, tmp_path):
    report = nlvl("mine", downloads, "--out", downloads / "steps.csv", "--json").json
    left_out = {entry["video"]: entry["reason"] for entry in report["videos"] if not entry["kept"]}
    reasons = {
        "vlog": "not a how-to",
        "silent": "no subtitles",
        "chatty": "no steps",
        "muddled": "1, 3, 2",
        "broken": "not valid JSON",
    }
    assert left_out.keys() == reasons.keys()
    assert all(reason in left_out[video] for video, reason in reasons.items())
    assert "'=SUM(A1)" in (downloads / "steps.csv").read_text()
    labels = labels_in(downloads / "steps.csv")
    assert [(query, *spans) for _, query, spans in labels[-2:]] == [("=SUM(A1)", (12, 40)), ("check the sum", (40, 50))]
    for suffix in ("json", "jsonl"):
        nlvl("mine", downloads, "--out", tmp_path / f"steps.{suffix}")
        assert labels_in(tmp_path / f"steps.{suffix}") == labels
    assert "a new .csv" in nlvl("mine", downloads, "--out", downloads / "steps.csv").err
    for name, options in {"steps": ["experiment=steps"], "finder": []}.items():
        result = train(downloads, tmp_path / name, "dataset.encoder=motion", "text=words", *options)
        assert result.code == 0, result.err
        assert nlvl("evaluate", tmp_path / name, "--no-report", "--json").json["scored"]
    assert load_model(tmp_path / "steps").spec.use_transcript
