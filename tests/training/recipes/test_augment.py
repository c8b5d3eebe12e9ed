import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlvl.training.recipes.augment import random_edit
from nlvl.training.recipes.vslnet_plus import VSLNetPlusRecipeConfig


@given(st.integers(0, 10_000))
def test_an_edit_moves_the_labels_with_the_clips(seed):
    spans = np.array([[3.0, 9.0], [12.0, 13.0], [20.0, 38.0]])
    config = VSLNetPlusRecipeConfig(cut=0.5, crop=0.5, stretch=0.3)
    edit = random_edit(40, spans, 30, config, np.random.default_rng(seed))
    for (start, end), moved, fraction in zip(spans, edit.spans * len(edit.clips), edit.surviving):
        inside = np.flatnonzero((edit.clips >= start) & (edit.clips < end))
        assert inside.tolist() == list(range(round(moved[0]), round(moved[1])))
        assert fraction == pytest.approx(len(inside) / (end - start))
