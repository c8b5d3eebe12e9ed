import pytest
import torch

from nlvl.models.layers.blocks import Dropout


def test_dropout_drops_at_its_rate_and_keeps_the_mean():
    dropped = Dropout(0.2)(torch.ones(400_001))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.2, abs=0.004)
    assert dropped.mean().item() == pytest.approx(1, abs=0.004)
