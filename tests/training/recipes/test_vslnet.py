import torch

from nlvl.training.recipes.vslnet import highlight_loss


def test_the_highlight_target_is_extended_and_weighted():
    logits = torch.zeros(1, 40, requires_grad=True)
    highlight_loss(logits, torch.tensor([[10, 30]]), torch.arange(40)[None] < 36, extension=0.1).backward()
    assert (logits.grad[0] * 72).round().tolist() == [1] * 8 + [-2] * 24 + [1] * 4 + [0] * 4
