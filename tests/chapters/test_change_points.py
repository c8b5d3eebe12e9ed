import numpy as np

from nlvl.chapters.change_points import change_points


def test_change_points_find_scenes_and_leave_a_still_alone():
    rng = np.random.default_rng(0)
    features = np.repeat(rng.normal(size=(4, 16)), [5, 9, 4, 12], axis=0) + rng.normal(size=(30, 16)) / 4
    assert change_points(features, 60.0).tolist() == [10, 28, 36]
    assert not len(change_points(1 + rng.normal(size=(30, 16)) / 100, 60.0))
    assert not len(change_points(features[:1], 2.0))
