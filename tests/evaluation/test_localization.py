"""Evaluating a localizer. The run is a saved model with a record of data, so that nothing is trained."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from nlvl import InputError
from nlvl.data.data_record import DataRecord
from nlvl.data.records import Annotation
from nlvl.evaluation import evaluate, open_split, read_split
from nlvl.evaluation.inputs import shuffled
from nlvl.evaluation.localization import first_inside, predict
from nlvl.scoring.predictions import read_predictions

SAVED_MODEL = Path(__file__).parents[1] / "fixtures" / "format-3" / "model"


@pytest.fixture
def saved_run(shapes, tmp_path):
    folder = shutil.copytree(SAVED_MODEL, tmp_path / "run")
    record = DataRecord(
        root=str(shapes),
        features=[str(shapes / "features")],
        files={split: str(shapes / f"{split}.json") for split in ("train", "test")},
        videos={"train": ["train000", "train001"]},
        floor=(0.2, 0.6),
        trained=[("train000", ""), ("train001", "")],
    )
    record.save(folder)
    return folder


def test_the_written_predictions_are_the_scored_ones(saved_run):
    result = evaluate(saved_run)
    assert result.predictions == saved_run / "predictions" / "test.predictions.jsonl"
    assert (result.sweep, list(result.baselines), result.trained_videos) == ([], ["floor"], 0)
    assert read_predictions(result.predictions, result.annotations).keys() == result.moments.keys()
    assert predict(*open_split(saved_run)) == result.moments
    assert 100 * result.overlaps.mean() == pytest.approx(result.scores.values["miou"])


def test_a_single_search_is_the_main_result(saved_run):
    plain = evaluate(saved_run)
    searched = evaluate(saved_run, policies="uniform", budgets=3, shuffle_rows=True)
    (search,) = searched.sweep
    assert (searched.scores, searched.predictions) == (search.scores, search.predictions)
    assert search.predictions.name == "test.uniform-3.predictions.jsonl"
    assert search.clips == 3
    assert searched.moments != plain.moments
    assert list(searched.baselines) == ["all_clips", "floor", "shuffled"]
    assert searched.all_clips == plain.scores


def test_several_searches_are_each_run_once_beside_the_main_result(saved_run):
    result = evaluate(saved_run, policies=["uniform", "random", "uniform"], budgets=[0.5, "25%", 0.25])
    searches = [(search.policy, search.budget) for search in result.sweep]
    assert searches == [("uniform", 0.25), ("uniform", 0.5), ("random", 0.25), ("random", 0.5)]
    assert all(0 < search.clip_fraction <= search.budget for search in result.sweep)
    assert result.moments == evaluate(saved_run).moments


def test_a_policy_or_a_budget_alone_gets_the_default_of_the_other(saved_run):
    assert [search.budget for search in evaluate(saved_run, policies="uniform").sweep] == [0.05, 0.1, 0.25, 0.5]
    assert [search.policy for search in evaluate(saved_run, budgets=3).sweep] == ["adaptive"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": "best"}, "no policy is named"),
        ({"budgets": "lots"}, "the budget is"),
        ({"split": "data/test"}, "is no name of a split"),
        ({"split": "extra"}, "the run has no split"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(saved_run, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(saved_run, **options)
    assert not (saved_run / "predictions").exists()


def test_a_split_is_its_recorded_videos_or_a_file_of_its_name(saved_run):
    data = DataRecord.load(saved_run)
    assert {annotation.video for annotation in read_split(data, "train")} == {"train000", "train001"}
    assert all(annotation.video.startswith("val") for annotation in read_split(data, "val"))
    assert evaluate(saved_run, "train").trained_videos == 2
    with pytest.raises(InputError, match="has lost 1 of the run's train videos, such as gone"):
        read_split(replace(data, videos={"train": ["train000", "gone"]}), "train")


def test_shuffling_permutes_a_videos_clips_in_one_way(saved_run):
    _, annotations, video_of = open_split(saved_run)
    features = video_of(annotations[0]).features
    permuted = shuffled(video_of)(annotations[0]).features
    assert not torch.equal(permuted, features)
    assert sorted(permuted.tolist()) == sorted(features.tolist())
    assert torch.equal(shuffled(video_of)(replace(annotations[0], qid="another")).features, permuted)


@pytest.mark.parametrize(
    ("hops", "expected"),
    [([[1.0, 9.0], [5.0, 4.5]], (3, True)), ([[6.0]], (1, True)), ([[1.0], [9.0]], (10, False)), (None, (10, False))],
)
def test_probes_are_counted_up_to_the_first_inside_and_a_miss_costs_the_budget(hops, expected):
    answer = SimpleNamespace(hops=hops, clips_total=40)
    assert first_inside(answer, Annotation(spans=((4.0, 6.0),)), budget=0.25) == expected
