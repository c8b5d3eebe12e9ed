import torch

from nlvl.models.layers.ridge_projection import damp_dominant_directions


def test_damping_is_the_same_on_either_side():
    features = torch.randn(6, 8) * 3
    # Repeating every clip changes no variance, but gives the video more clips than dimensions.
    repeated = damp_dominant_directions(features.repeat(2, 1))
    torch.testing.assert_close(damp_dominant_directions(features), repeated[:6], atol=1e-3, rtol=1e-3)
