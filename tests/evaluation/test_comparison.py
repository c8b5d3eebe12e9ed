"""Evaluations as they are shown: their JSON, their remarks, and their tables side by side."""

from dataclasses import replace
from pathlib import Path

import pytest

from nlvl import InputError, Moment
from nlvl.data.records import Annotation
from nlvl.evaluation.comparison import compare, run_names, score_columns, sweep_table
from nlvl.evaluation.result import BudgetResult, CaptionNotes, Evaluation
from nlvl.scoring.metrics import score

ANNOTATIONS = [Annotation(f"q{index}", f"v{index}", "a door opens", ((0.0, 4.0),), 10.0) for index in range(8)]


def ending_at(end):
    """Predictions whose IoU is end / 4, up to an end of 4."""
    return {annotation.qid: [Moment(0.0, end, 1.0)] for annotation in ANNOTATIONS}


def make_evaluation(end=4.0, run="runs/a", model="vslnet", floor_end=1.0):
    return Evaluation(
        run=Path(run),
        model=model,
        task="locate",
        split="test",
        annotations=ANNOTATIONS,
        moments=ending_at(end),
        scores=score(ANNOTATIONS, ending_at(end)),
        baselines={"floor": score(ANNOTATIONS, ending_at(floor_end))},
        trained_videos=0,
        predictions=Path("test.predictions.jsonl"),
        stem="test",
        floor_span=(0.0, floor_end / 10),
    )


def make_search():
    scores = score(ANNOTATIONS, ending_at(2.0))
    return BudgetResult("walk", "walk (scripted teacher)", 0.25, scores, 5.0, 0.2, 1.5, 75.0, Path("walk.jsonl"))


def test_ious_are_fractions_for_each_annotation():
    evaluation = make_evaluation(end=3.0)
    assert evaluation.overlaps.tolist() == [0.75] * len(ANNOTATIONS)
    assert evaluation.floor_ious.tolist() == [0.25] * len(ANNOTATIONS)


def test_a_search_has_its_json_keys_and_its_row():
    evaluation = replace(make_evaluation(), sweep=[make_search()] * 2)
    document = evaluation.to_json()
    assert (document["miou"], document["all_clips"]["miou"], document["floor"]["span"]) == (100, 100, (0.0, 0.1))
    assert list(document["sweep"][0].items())[-8:] == [
        ("policy", "walk"),
        ("label", "walk (scripted teacher)"),
        ("budget", 0.25),
        ("clips", 5.0),
        ("share", 0.2),
        ("probes", 1.5),
        ("landed", 75.0),
        ("predictions", "walk.jsonl"),
    ]
    assert sweep_table(evaluation)[1] == ["walk (scripted teacher)", "25%", "5.0", "50.00", "50%", "0.00", "1.5", "75%"]


def test_the_warning_about_training_videos_is_the_first_remark():
    assert make_evaluation().remarks() == []
    assert replace(make_evaluation(), trained_videos=2, sweep=[make_search()]).remarks() == [
        "NOT HELD OUT: the model was trained on 2 of these videos",
        "searched by walk (scripted teacher) on a budget of 25%",
    ]


def test_a_captioners_notes_are_in_its_remarks_and_its_json():
    evaluation = replace(make_evaluation(), notes=CaptionNotes(40.0, 12, {"miou": "ours"}))
    assert evaluation.remarks() == ["40% of captions copy one of the 12 training sentences", "mIoU is ours"]
    assert {"copied", "distinct_training_sentences", "implementations"} <= evaluation.to_json().keys()


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"model": "vslbase"}, ["vslnet", "vslbase"]),
        ({"run": "runs/b"}, ["a", "b"]),
        ({"run": "old/a"}, ["runs/a", "old/a"]),
        ({}, ["runs/a (1)", "runs/a (2)"]),
    ],
)
def test_runs_get_the_shortest_names_that_tell_them_apart(second, expected):
    assert run_names([make_evaluation(), make_evaluation(**second)]) == expected


def test_a_baseline_that_runs_share_is_one_column():
    def titles(floor_end):
        results = [make_evaluation(), make_evaluation(run="runs/b", floor_end=floor_end)]
        return [title for title, _ in score_columns(results)]

    assert titles(floor_end=1.0) == ["a", "b", "floor (0% to 10%)"]
    assert titles(floor_end=2.0) == ["a", "b", "a: floor (0% to 10%)", "b: floor (0% to 20%)"]


def test_only_runs_on_the_same_annotations_are_paired():
    other_queries = replace(make_evaluation(run="runs/b"), annotations=ANNOTATIONS[:3])
    results = [make_evaluation(end=1.0), other_queries, make_evaluation(end=3.0, run="runs/c")]
    (comparison,) = compare(results)
    assert comparison.later_index == 2
    assert comparison.describe(results).startswith("c minus a, paired by video: mIoU +50.00 [+50.0, +50.0], p = ")


def test_only_localizers_are_paired_and_tasks_do_not_mix():
    steps = replace(make_evaluation(), task="steps")
    assert compare([steps, steps]) == []
    with pytest.raises(InputError, match="runs for locate and steps cannot be compared"):
        compare([steps, make_evaluation()])
