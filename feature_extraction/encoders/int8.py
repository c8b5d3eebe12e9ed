"""Linear layers in 8-bit integers, which double a transformer's speed on an x86 processor."""

import torch
from torch import Tensor, nn

# Without VNNI, oneDNN adds pairs of products in 16 bits, which full 8-bit weights would overflow.
WEIGHT_LEVELS = 63


def available() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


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
