from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlvl.spans import iou, nms, snap_to_clips

span = st.tuples(st.floats(0, 0.98), st.floats(0.01, 1)).map(lambda s: (s[0], s[0] + s[1] * (1 - s[0])))


@given(span, st.integers(1, 40))
def test_snap_finds_the_best_of_all_clip_pairs(relative_span, num_clips):
    truth = np.array([relative_span]) * num_clips
    every = np.array(list(combinations(range(num_clips + 1), 2)), float)
    assert iou(snap_to_clips(truth, num_clips), truth)[0] == pytest.approx(iou(every, truth).max())


@given(st.lists(span, min_size=1, max_size=12))
def test_nms_matches_the_plain_loop(spans):
    spans = np.array(spans)
    expected = []
    for candidate in spans:
        if all(iou(candidate, np.array(better)) <= 0.5 for better in expected):
            expected.append(candidate.tolist())
    survivors, scores = nms(spans[None, ::-1], np.arange(len(spans), dtype=float)[None], keep=5)
    assert survivors[np.isfinite(scores)].tolist() == expected[:5]


def test_reversed_and_empty_spans_overlap_nothing():
    assert iou(np.array([[5.0, 2.0], [3.0, 3.0]]), np.array([[0.0, 9.0], [3.0, 3.0]])).tolist() == [0, 0]
