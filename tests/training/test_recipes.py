from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nlvl.models.matching import Matcher

from nlvl.training import augment, ridge
from nlvl.training.launch import compose
from nlvl.training.published import highlight_loss
from nlvl.training.run import prepare
from nlvl.training.schedule import Schedule


def recipe_for(root, *overrides):
    return prepare(compose(overrides, root=root), torch.device("cpu"))


def test_a_published_epoch_has_each_query_once_in_a_new_order(shapes):
    recipe, epochs = recipe_for(shapes, "model=vslnet"), []
    schedule = Schedule(recipe, seed=0)
    for schedule.epoch in range(2):
        batches = [batch for _, batch in schedule]
        assert len(batches) == len(recipe)
        epochs.append([tuple(ids) for batch in batches for ids in batch.tokens.values.tolist()])
    every = recipe.model.text.tokens([row.query for row in recipe.data.train]).values.tolist()
    assert Counter(epochs[0]) == Counter(epochs[1]) == Counter(map(tuple, every))
    assert epochs[0] != epochs[1]


def test_the_highlight_target_is_extended_and_weighted():
    logits = torch.zeros(1, 40, requires_grad=True)
    highlight_loss(logits, torch.tensor([[10, 30]]), torch.arange(40)[None] < 36, extension=0.1).backward()
    assert (logits.grad[0] * 72).round().tolist() == [1] * 8 + [-2] * 24 + [1] * 4 + [0] * 4


def test_long_and_busy_videos_are_split_into_bounded_batches(make_set):
    rows = [("long", 10 * n, 10 * n + 4, f"step {n}") for n in range(300)] + [("short", 2, 9, "other")]
    recipe = recipe_for(make_set({"train": rows}, {"long": 3000}), "text=words")
    batches = [step.batch for _, step in Schedule(recipe, seed=0)]
    assert len(batches) == len(recipe)
    assert max(batch.features.shape[1] for batch in batches) < 1.4 * recipe.model.shape.window < 1500
    assert max(len(batch.video_index) for batch in batches) < 3 * recipe.config.batch_size


def test_long_videos_with_few_moments_do_not_all_share_a_batch(make_set):
    rows = [(f"v{number}", 100, 104, "a door opens") for number in range(12)]
    recipe = recipe_for(make_set({"train": rows}, {video: 3000 for video, *_ in rows}), "text=words")
    assert max(step.batch.features.shape[:2].numel() for _, step in Schedule(recipe, seed=0)) < 10_000


@given(st.integers(0, 10_000))
def test_an_edit_moves_the_labels_with_the_rows(seed):
    spans = np.array([[3.0, 9.0], [12.0, 13.0], [20.0, 38.0]])
    edit = augment.edit(40, spans, 30, 0.5, 0.5, 0.3, np.random.default_rng(seed))
    for (start, end), moved, share in zip(spans, edit.spans * len(edit.kept), edit.surviving):
        inside = np.flatnonzero((edit.kept >= start) & (edit.kept < end))
        assert inside.tolist() == list(range(round(moved[0]), round(moved[1])))
        assert share == pytest.approx(len(inside) / (end - start))


def test_a_videos_own_maps_know_nothing_of_its_labels():
    torch.manual_seed(0)
    examples = [ridge.Example(torch.randn(20, 6), torch.tensor([[2.0, 9.0]]), torch.randn(1, 5)) for _ in range(10)]
    before = ridge.fit_maps(Matcher(6, 5), examples)
    examples[3] = examples[3]._replace(spans=torch.tensor([[11.0, 19.0]]), sentences=torch.randn(1, 5))
    after = ridge.fit_maps(Matcher(6, 5), examples)
    torch.testing.assert_close(before(3), after(3))
    assert not torch.allclose(before(4)[0], after(4)[0], atol=1e-4)
