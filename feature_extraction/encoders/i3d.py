"""Inception-I3D (Carreira and Zisserman, 2017), with the layer names of the public PyTorch weights."""

import pickle
from collections import OrderedDict
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from feature_extraction.encoders.devices import choose_device
from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.errors import InputError
from feature_extraction.files import file_key
from feature_extraction.store import Provenance
from feature_extraction.video import Frame

CROP, SMALLEST_SIDE = 224, 226
# The crop would show little of a picture whose shorter side is over the first, so that is shrunk to the second.
LARGEST_SIDE = 480
SHRUNK_SIDE = 256
# The last pooling takes two steps of eight frames.
FEWEST_FRAMES = 9
Triple = tuple[int, int, int]
# Each block's widths: the 1x1 branch, two reduce-then-3x3 branches, and the pooled one.
BLOCKS = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}
POOL_BEFORE: dict[str, tuple[Triple, Triple]] = {
    "3b": ((1, 3, 3), (1, 2, 2)),
    "4b": ((3, 3, 3), (2, 2, 2)),
    "5b": ((2, 2, 2), (2, 2, 2)),
}


def _pad_same(x: Tensor, kernel: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """TensorFlow's padding, in which the weights were trained: any odd amount goes at the end."""
    amounts = [max(k - (size % s or s), 0) for size, k, s in zip(x.shape[2:], kernel, stride)]
    return F.pad(x, [side for amount in reversed(amounts) for side in (amount // 2, amount - amount // 2)])


class _Pool(nn.Module):
    def __init__(self, kernel: Triple, stride: Triple) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool3d(_pad_same(x, self.kernel, self.stride), self.kernel, self.stride)


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, kernel // 2 if stride == 1 else 0, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv3d
        return self.bn(conv(_pad_same(x, conv.kernel_size, conv.stride) if conv.stride[0] > 1 else x)).relu_()


class _Mixed(nn.Module):
    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.b0, self.b1a, self.b2a, self.b3b = (_Unit(inputs, widths[at]) for at in (0, 1, 3, 5))
        self.b1b, self.b2b = _Unit(widths[1], widths[2], 3), _Unit(widths[3], widths[4], 3)
        self.pool = _Pool((3, 3, 3), (1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.b0(x), self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), self.b3b(self.pool(x))], dim=1)


def i3d_network() -> nn.Sequential:
    """(clips, 3, frames, 224, 224) in [-1, 1] to (clips, 1024, steps, 1, 1)."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        Conv3d_1a_7x7=_Unit(3, 64, 7, stride=2),
        pool=_Pool((1, 3, 3), (1, 2, 2)),
        Conv3d_2b_1x1=_Unit(64, 64),
        Conv3d_2c_3x3=_Unit(64, 192, 3),
    )
    width = 192
    for name, widths in BLOCKS.items():
        if name in POOL_BEFORE:
            layers[f"pool_{name}"] = _Pool(*POOL_BEFORE[name])
        layers[f"Mixed_{name}"] = _Mixed(width, widths)
        width = sum(widths[at] for at in (0, 2, 4, 5))
    layers["average"] = nn.AvgPool3d((2, 7, 7), stride=1)
    return nn.Sequential(layers)


class I3DEncoder:
    """A row is the mean over the network's steps in one clip, from a centre crop.

    Without `shrinks` the crop is at the video's own resolution however large it is, as in stores of format 2.
    """

    def __init__(self, options: EncoderOptions, shrinks: bool = True) -> None:
        if not options.weights:
            raise InputError("i3d needs its weights: --weights rgb_imagenet.pt or rgb_charades.pt")
        self._path, self._device = Path(options.weights).expanduser().absolute(), choose_device(options.device)
        self.frames, self.batch_size = options.frames or 24, 1 if self._device.type == "cpu" else 8
        if self.frames < FEWEST_FRAMES:
            raise InputError(f"i3d takes at least {FEWEST_FRAMES} frames per clip")
        self._shrinks = shrinks
        preprocessing = {"frames": self.frames, "shrinks": True} if shrinks else {"frames": self.frames}
        self.provenance = Provenance(
            "i3d", options.seconds_per_row or 1.0, file_key(self._path), preprocessing, str(self._path)
        )

    @cached_property
    def _network(self) -> nn.Module:
        network = i3d_network()
        try:
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
            network.load_state_dict({name: value for name, value in saved.items() if not name.startswith("logits.")})
        except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, KeyError, IndexError) as error:
            raise InputError(f"{self._path}: not the weights of an RGB Inception-I3D") from error
        return network.to(self._device).eval()

    def prepare(self, frame: Frame) -> np.ndarray:
        if self._shrinks and min(frame.size) > LARGEST_SIDE:
            width, height = (round(side * SHRUNK_SIDE / min(frame.size)) for side in frame.size)
            picture = frame.rgb((width, height))
        else:
            picture = frame.rgb()
        if (scale := SMALLEST_SIDE / min(frame.size)) > 1:
            size = [round(side * scale) for side in picture.shape[:2]]
            planes = torch.from_numpy(picture.transpose(2, 0, 1)[None].copy())
            picture = F.interpolate(planes, size, mode="bilinear")[0].permute(1, 2, 0).numpy()
        top, left = (round((side - CROP) / 2) for side in picture.shape[:2])
        return picture[top : top + CROP, left : left + CROP].copy()

    @torch.inference_mode()
    def encode(self, clips: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy(clips).to(self._device).permute(0, 4, 1, 2, 3) / 127.5 - 1
        return self._network(pixels).flatten(2).mean(dim=2).cpu().numpy()
