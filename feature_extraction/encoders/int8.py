"""Dynamic int8 quantization of linear layers, which doubles a transformer's speed on an x86 processor."""

from functools import cache

import torch
from torch import Tensor, nn

# Weights are rounded to integers of at most this size. Without VNNI, oneDNN adds pairs of products in 16 bits, which
# full 8-bit weights would overflow.
MAX_WEIGHT_LEVEL = 63
# Symmetric activations are rounded to uint8 levels that lie at most this far from the zero point.
MAX_SYMMETRIC_LEVEL = 127
SYMMETRIC_ZERO_POINT = 128
# Asymmetric activations span this many uint8 steps. One of the 255 is spare, since the zero point is rounded up.
ASYMMETRIC_STEPS = 254
# Floors that keep a column, a row or a token of zeros from causing a division by zero.
MIN_INPUT_SCALE = 1e-6
MIN_WEIGHT_SCALE = 1e-12
MIN_TOKEN_SCALE = 1e-20

# (in_features, out_features) of the trial layers. One that widens and one that narrows call the operators differently.
TRIAL_SIZES = ((16, 32), (32, 16))
# The number of random tokens that each is tried on.
TRIAL_TOKENS = 4
# The largest relative error that passes. Rounding changes a trial layer's output by about 1% of its norm.
TRIAL_TOLERANCE = 0.05


@cache
def available() -> bool:
    """Tell whether int8 is fast on this processor, and correct with this release of PyTorch.

    The oneDNN operators are private, so any release may drop or change them. They are tried out, once.

    Returns:
        True if `quantize` may be used.
    """
    has_avx = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (has_avx and torch.backends.mkldnn.is_available()):
        return False
    try:
        return all(_trial_error(*size) < TRIAL_TOLERANCE for size in TRIAL_SIZES)
    except (AttributeError, RuntimeError, TypeError):
        return False


@torch.no_grad()
def _trial_error(in_features: int, out_features: int) -> float:
    """Measure the relative error of a random layer in int8. The caller's random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        layer = nn.Linear(in_features, out_features)
        tokens = torch.randn(TRIAL_TOKENS, in_features)
    exact = layer(tokens)
    quantized = Int8Linear(layer)(tokens)
    return float((quantized - exact).norm() / exact.norm())


class Int8Linear(nn.Module):
    """A linear layer for inference on the CPU, with weights quantized per output channel and activations per token.

    Each token has a scale of its own, so no result depends on what else is in the batch.

    A layer that narrows follows the activation function, whose values are nearly all on one side of zero, so its
    inputs are quantized asymmetrically. Those of any other layer are quantized symmetrically.

    Args:
        layer: The float32 layer to imitate. It is not changed.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        self.is_asymmetric = layer.in_features > layer.out_features
        if self.is_asymmetric:
            # Each column's norm moves from the weights to the input, so inputs that count for more are rounded finer.
            self.input_scales = weight.square().sum(dim=0).sqrt().clamp(min=MIN_INPUT_SCALE)
            weight = weight / self.input_scales

        self.weight_scales = (weight.abs().amax(dim=1) / MAX_WEIGHT_LEVEL).clamp(min=MIN_WEIGHT_SCALE)
        self.weight_zero_points = torch.zeros(layer.out_features, dtype=torch.int64)
        weight_levels = (weight / self.weight_scales[:, None]).round_()
        self.weight_sums = weight_levels.sum(dim=1) * self.weight_scales
        self.packed_weight = torch.ops.onednn.qlinear_prepack(weight_levels.to(torch.int8), None)
        self.bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach().clone()

    def forward(self, tokens: Tensor) -> Tensor:
        """Apply the layer.

        Args:
            tokens: float32 (..., in_features), with at least one leading axis.

        Returns:
            float32 (..., out_features).
        """
        inputs = tokens.flatten(0, -2)
        if self.is_asymmetric:
            products, token_scales = self._multiply_asymmetric(inputs)
        else:
            products, token_scales = self._multiply_symmetric(inputs)
        outputs = torch.addcmul(self.bias, products, token_scales, out=products)
        return outputs.unflatten(0, tokens.shape[:-1])

    def _multiply_symmetric(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the product with the weights in units of each token's scale, and those scales (num_tokens, 1)."""
        low, high = _range_with_zero(inputs)
        token_scales = torch.maximum(high, -low) / MAX_SYMMETRIC_LEVEL + MIN_TOKEN_SCALE
        levels = (inputs * (1 / token_scales)).add_(SYMMETRIC_ZERO_POINT + 0.5)
        return self._multiply_levels(levels, SYMMETRIC_ZERO_POINT), token_scales

    def _multiply_asymmetric(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Do as `_multiply_symmetric`, with a zero point for each token."""
        scaled = inputs * self.input_scales
        low, high = _range_with_zero(scaled)
        token_scales = (high - low) / ASYMMETRIC_STEPS + MIN_TOKEN_SCALE
        # Most of these values are zero, so zero must fall on a level.
        zero_points = (-low / token_scales).ceil()
        levels = scaled.mul_(1 / token_scales).add_(zero_points + 0.5)
        # oneDNN takes one zero point for all tokens, so what each token's own adds is subtracted afterwards.
        products = self._multiply_levels(levels, zero_point=0)
        products.addcmul_(zero_points, self.weight_sums, value=-1)
        return products, token_scales

    def _multiply_levels(self, levels: Tensor, zero_point: int) -> Tensor:
        """Truncate levels to uint8 and multiply them by the weights. Callers add 0.5 first, to round to the nearest."""
        # Two vectorized conversions are faster than the direct one.
        integers = levels.to(torch.int32).to(torch.uint8)
        return torch.ops.onednn.qlinear_pointwise(
            integers,
            1.0,  # input scale
            zero_point,
            self.packed_weight,
            self.weight_scales,
            self.weight_zero_points,
            None,  # bias
            1.0,  # output scale
            0,  # output zero point
            torch.float32,
            "none",  # fused activation
            [],  # its arguments
            "",  # its algorithm
        )


def _range_with_zero(inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Return each token's lowest and highest value, each (num_tokens, 1), widened to include zero."""
    low = inputs.amin(dim=1, keepdim=True).clamp(max=0)
    high = inputs.amax(dim=1, keepdim=True).clamp(min=0)
    return low, high


def quantize(blocks: nn.Module) -> None:
    """Replace every linear layer in a module by an `Int8Linear`, and every tanh GELU by the exact one.

    Args:
        blocks: Transformer blocks on the CPU. They are changed in place.
    """
    for module in list(blocks.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, Int8Linear(child))
            elif type(child).__name__ == "GELUTanh":
                # Within 0.0005 of the tanh form, far below a quantization step, and several times faster.
                setattr(module, name, nn.GELU())
