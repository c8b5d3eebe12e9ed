"""Linear layers in 8-bit integers, which double a transformer's speed on an x86 processor."""

from functools import cache

import torch
from torch import Tensor, nn

# Without VNNI, oneDNN adds pairs of products in 16 bits, which full 8-bit weights would overflow.
WEIGHT_LEVELS = 63
# (inputs, outputs) of the trial layers. One that widens and one that narrows call the operators differently.
TRIAL_SIZES = ((16, 32), (32, 16))
# Rounding changes a trial layer's output by about 1% of its norm.
TRIAL_TOLERANCE = 0.05


@cache
def available() -> bool:
    """Whether int8 is quick on this processor, and right with this torch.

    The oneDNN operators are private, so any release of torch may drop or change them. They are tried, once.
    """
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return False
    try:
        return all(_trial_error(*size) < TRIAL_TOLERANCE for size in TRIAL_SIZES)
    except (AttributeError, RuntimeError, TypeError):
        return False


@torch.no_grad()
def _trial_error(in_features: int, out_features: int) -> float:
    """The relative error of a random layer in int8. The caller's random numbers are left as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        layer = nn.Linear(in_features, out_features)
        tokens = torch.randn(4, in_features)
    exact = layer(tokens)
    rounded = Int8Linear(layer)(tokens)
    return float((rounded - exact).norm() / exact.norm())


class Int8Linear(nn.Module):
    """Each token is rounded on a scale of its own, so no result depends on what else is in the batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        # The layer that narrows follows the activation function, whose values are nearly all on one side of zero.
        self.one_sided = layer.in_features > layer.out_features
        # Inputs that count for more are rounded more finely.
        self.balance = weight.square().sum(dim=0).sqrt().clamp(min=1e-6) if self.one_sided else None
        weight = weight if self.balance is None else weight / self.balance
        self.scales = (weight.abs().amax(dim=1) / WEIGHT_LEVELS).clamp(min=1e-12)
        levels = (weight / self.scales[:, None]).round_()
        self.sums = levels.sum(dim=1) * self.scales
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.zeros = torch.zeros(layer.out_features, dtype=torch.int64)
        self.bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach().clone()

    def forward(self, tokens: Tensor) -> Tensor:
        x = tokens.flatten(0, -2)
        x = x if self.balance is None else x * self.balance
        low, high = x.amin(dim=1, keepdim=True).clamp(max=0), x.amax(dim=1, keepdim=True).clamp(min=0)
        if self.one_sided:
            step = (high - low) / 254 + 1e-20
            # Most of these values are zero, so zero must fall on a level.
            zero = (-low / step).ceil()
            y = self._multiply(x.mul_(1 / step).add_(zero + 0.5), 0).addcmul_(zero, self.sums, value=-1)
        else:
            step = torch.maximum(high, -low) / 127 + 1e-20
            y = self._multiply((x * (1 / step)).add_(128.5), 128)
        return torch.addcmul(self.bias, y, step, out=y).unflatten(0, tokens.shape[:-1])

    def _multiply(self, levels: Tensor, zero: int) -> Tensor:
        # Two vectorized conversions are quicker than the direct one.
        integers = levels.to(torch.int32).to(torch.uint8)
        return torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, zero, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )


def quantize(blocks: nn.Module) -> None:
    """Replace every linear layer under `blocks`."""
    for module in list(blocks.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, Int8Linear(child))
            elif type(child).__name__ == "GELUTanh":
                # Within 0.0005 of the tanh form, far below a rounding step, and several times quicker.
                setattr(module, name, nn.GELU())
