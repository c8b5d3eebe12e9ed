import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from feature_extraction import timeline


@given(st.integers(1, 5000), st.floats(0.01, 1e5), st.floats(0, 1))
def test_seconds_survive_the_trip_to_rows(rows, duration, share):
    seconds = np.array([0, share * duration, duration])
    back = timeline.to_seconds(timeline.to_clips(seconds, rows, duration), rows, duration)
    assert np.allclose(back, seconds)
    assert back[2] == duration


@given(st.integers(1, 400), st.integers(1, 400))
def test_a_resampled_row_comes_from_its_own_time(count, rows):
    times = (np.arange(count)[:, None] + 0.5) / count
    original = times.copy()
    error = timeline.resample(times, rows)[:, 0] - (np.arange(rows) + 0.5) / rows
    assert abs(error).max() <= 0.5 / count + 1e-9
    assert (times == original).all()


def test_streams_of_different_rates_are_joined_by_time():
    assert timeline.join([np.arange(2)[:, None], np.arange(4)[:, None]]).tolist() == [[0, 0], [0, 1], [1, 2], [1, 3]]


def test_streams_that_differ_by_a_row_stay_aligned_at_the_start():
    joined = timeline.join([np.arange(30)[:, None], np.arange(29)[:, None]])
    assert joined.tolist() == [[row, row] for row in range(29)]


@given(st.integers(1, 3000), st.integers(2, 300))
def test_windows_cover_each_row_once_and_overlap_by_half(rows, size):
    windows, total = timeline.windows(rows, size), np.zeros(rows)
    for first, share in windows:
        total[first : first + len(share)] += share
    assert np.allclose(total, 1)
    assert all(step <= size // 2 for step in np.diff([first for first, _ in windows]))


def test_the_grid_only_ever_averages():
    assert timeline.Grid(max_rows=128).num_clips(500, 60) == 128
    assert timeline.Grid(seconds_per_row=2).num_clips(120, 60) == 30
    assert timeline.Grid(seconds_per_row=2).num_clips(31, 60) == 31
    assert timeline.Grid(seconds_per_row=2).num_clips(10, 60) == 10
