import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from feature_extraction import timeline


@given(st.integers(1, 5000), st.floats(0.01, 1e5), st.floats(0, 1))
def test_seconds_survive_the_trip_to_clips(num_clips, duration, fraction):
    seconds = np.array([0, fraction * duration, duration])
    back = timeline.to_seconds(timeline.to_clips(seconds, num_clips, duration), num_clips, duration)
    assert np.allclose(back, seconds)
    assert back[2] == duration


@given(st.integers(1, 400), st.integers(1, 400))
def test_a_resampled_clip_comes_from_its_own_time(num_source_clips, num_clips):
    times = (np.arange(num_source_clips)[:, None] + 0.5) / num_source_clips
    original = times.copy()
    error = timeline.resample(times, num_clips)[:, 0] - (np.arange(num_clips) + 0.5) / num_clips
    assert abs(error).max() <= 0.5 / num_source_clips + 1e-9
    assert (times == original).all()


def test_streams_of_different_rates_are_joined_by_time():
    assert timeline.concat_streams([np.arange(2)[:, None], np.arange(4)[:, None]]).tolist() == [
        [0, 0],
        [0, 1],
        [1, 2],
        [1, 3],
    ]


def test_streams_that_differ_by_a_clip_stay_aligned_at_the_start():
    joined = timeline.concat_streams([np.arange(30)[:, None], np.arange(29)[:, None]])
    assert joined.tolist() == [[clip, clip] for clip in range(29)]


@given(st.integers(1, 3000), st.integers(2, 300))
def test_windows_cover_each_clip_once_and_overlap_by_half(num_clips, size):
    windows = timeline.sliding_windows(num_clips, size)
    total = np.zeros(num_clips)
    for first, weights in windows:
        total[first : first + len(weights)] += weights
    assert np.allclose(total, 1)
    assert all(step <= size // 2 for step in np.diff([first for first, _ in windows]))


def test_the_grid_only_ever_averages():
    assert timeline.Grid(max_rows=128).num_clips(500, 60) == 128
    assert timeline.Grid(seconds_per_row=2).num_clips(120, 60) == 30
    assert timeline.Grid(seconds_per_row=2).num_clips(31, 60) == 31
    assert timeline.Grid(seconds_per_row=2).num_clips(10, 60) == 10
