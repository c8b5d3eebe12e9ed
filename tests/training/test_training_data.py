import json

import numpy as np
from training_runs import ANNOTATIONS


def test_missing_splits_are_held_out_and_bad_annotations_counted(nlvl, train, make_set, tmp_path):
    root = make_set({"train": [*ANNOTATIONS, ("gone", 1, 2, "x"), ("bad", 9, 2, "x")]})
    (root / "features" / "gone.npy").unlink()
    summary = train(root, tmp_path / "run", "model=vslnet").json
    assert (summary["train_rows"], summary["left_out"]) == (8, 2)
    videos = json.loads((tmp_path / "run" / "data.json").read_text())["videos"]
    assert sorted(videos["train"] + videos["val"] + videos["test"]) == [video for video, *_ in ANNOTATIONS]
    assert videos["test"][0][1:] not in json.loads((tmp_path / "run" / "vocabulary.json").read_text())["words"]
    scores = nlvl("evaluate", tmp_path / "run", "--json").json
    assert (scores["total"], scores["trained_videos"]) == (1, 0)
    assert train(root, tmp_path / "all", "model=vslnet", "dataset.train_on_all=true").json["train_rows"] == 10


def test_test_annotations_are_never_dropped(nlvl, train, make_set, tmp_path):
    root = make_set({"train": ANNOTATIONS, "test": [("t1", 1, 5, "x"), ("t2", 5, 1, "x"), ("t3", 1, 5, "")]})
    train(root, tmp_path / "run", "model=vslnet")
    assert "1 of 3" in nlvl("evaluate", tmp_path / "run").out
    for video in ("t1", "t2"):
        (root / "features" / f"{video}.npy").unlink()
    for result in (nlvl("evaluate", tmp_path / "run"), train(root, tmp_path / "again", "model=vslnet")):
        assert result.code == 2
        assert "cannot be scored: t1, t2" in result.err


def test_a_table_without_durations_needs_the_clip_length(nlvl, train, make_set, tmp_path):
    root = make_set({"train": ANNOTATIONS})
    (root / "train.csv").write_text(
        "video,start,end,query\n" + "\n".join(",".join(map(str, row)) for row in ANNOTATIONS)
    )
    assert "dataset.seconds_per_row" in train(root, tmp_path / "run", "model=vslnet").err
    assert train(root, tmp_path / "run", "model=vslnet", "dataset.seconds_per_row=0.5").code == 0
    assert nlvl("evaluate", tmp_path / "run", "--json").json["floor"]["span"] == [0.2, 0.9]


def test_queries_with_several_moments_train_on_joined_streams(nlvl, train, make_set, model, tmp_path):
    root = make_set({"train": ANNOTATIONS})
    (root / "train.csv").unlink()
    entries = (
        {"vid": video, "query": query, "duration": 20, "relevant_windows": [[0, 4], [9, 15]]}
        for video, *_, query in ANNOTATIONS
    )
    (root / "train.jsonl").write_text("\n".join(map(json.dumps, entries)))
    (root / "slow").mkdir()
    for video, *_ in ANNOTATIONS:
        np.save(root / "slow" / f"{video}.npy", np.ones((10, 2)))
    assert train(root, tmp_path / "run", *model, f"dataset.features=[{root / 'features'},{root / 'slow'}]").code == 0
    assert nlvl("evaluate", tmp_path / "run", "--json").json["scored"] == 1
    assert "6 dimensions, not 8" in nlvl("evaluate", tmp_path / "run", "--features", root / "features").err
