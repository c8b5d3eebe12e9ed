"""Inception-I3D (Carreira and Zisserman, 2017), with the layer names of the public PyTorch weights."""

import pickle
from collections import OrderedDict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from typing_extensions import override

from feature_extraction.encoders.devices import choose_device
from feature_extraction.encoders.protocol import Encoder, EncoderOptions
from feature_extraction.errors import InputError
from feature_extraction.files import file_key
from feature_extraction.frames import Frame
from feature_extraction.provenance import Provenance

# The side of the square that the network sees, in pixels.
CROP_SIDE = 224
# A picture whose shorter side is under this is enlarged to it before the crop.
MIN_SHORTER_SIDE = 226
# The crop would show little of a picture whose shorter side is over the first, so that is shrunk to the second.
MAX_SHORTER_SIDE = 480
SHRUNK_SHORTER_SIDE = 256
# Dividing uint8 pixels by this and subtracting one gives the network's range, [-1, 1].
HALF_PIXEL_RANGE = 127.5

# A clip, unless the options say otherwise.
DEFAULT_SECONDS_PER_CLIP = 1.0
DEFAULT_FRAMES = 24
# The last pooling takes two steps of eight frames, of which the second may be padded.
MIN_FRAMES = 9
# Clips per forward pass.
CPU_BATCH_SIZE = 1
GPU_BATCH_SIZE = 8
# TensorFlow's default, with which the weights were trained.
BATCH_NORM_EPS = 1e-3

# A size along time, height and width.
Size3d = tuple[int, int, int]


class _BranchChannels(NamedTuple):
    """The output channels of the convolutions in the four branches of an Inception block."""

    direct: int
    first_reduction: int
    first_3x3: int
    second_reduction: int
    second_3x3: int
    pooled: int

    @property
    def total(self) -> int:
        """The output channels of the whole block."""
        return self.direct + self.first_3x3 + self.second_3x3 + self.pooled


INCEPTION_BLOCKS = {
    "3b": _BranchChannels(64, 96, 128, 16, 32, 32),
    "3c": _BranchChannels(128, 128, 192, 32, 96, 64),
    "4b": _BranchChannels(192, 96, 208, 16, 48, 64),
    "4c": _BranchChannels(160, 112, 224, 24, 64, 64),
    "4d": _BranchChannels(128, 128, 256, 24, 64, 64),
    "4e": _BranchChannels(112, 144, 288, 32, 64, 64),
    "4f": _BranchChannels(256, 160, 320, 32, 128, 128),
    "5b": _BranchChannels(256, 160, 320, 32, 128, 128),
    "5c": _BranchChannels(384, 192, 384, 48, 128, 128),
}
# The kernel and stride of the max pooling that comes before some of the blocks.
POOL_BEFORE: dict[str, tuple[Size3d, Size3d]] = {
    "3b": ((1, 3, 3), (1, 2, 2)),
    "4b": ((3, 3, 3), (2, 2, 2)),
    "5b": ((2, 2, 2), (2, 2, 2)),
}


def _pad_same(x: Tensor, kernel: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """Apply TensorFlow's "SAME" padding, with which the weights were trained: any odd amount goes at the end."""
    padding: list[int] = []
    for size, kernel_size, step in zip(x.shape[2:], kernel, stride):
        last_step = size % step or step
        total = max(kernel_size - last_step, 0)
        before = total // 2
        # `F.pad` takes the last axis first.
        padding = [before, total - before, *padding]
    return F.pad(x, padding)


class _MaxPool(nn.Module):
    """3D max pooling with "SAME" padding."""

    def __init__(self, kernel: Size3d, stride: Size3d) -> None:
        super().__init__()
        self.kernel = kernel
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        padded = _pad_same(x, self.kernel, self.stride)
        return F.max_pool3d(padded, self.kernel, self.stride)


class _ConvUnit(nn.Module):
    """A 3D convolution with "SAME" padding, batch normalization and ReLU."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        # With a stride, the padding depends on the input's size and may be uneven, so `forward` adds it.
        self.is_strided = stride > 1
        padding = 0 if self.is_strided else kernel // 2
        self.conv3d = nn.Conv3d(in_channels, out_channels, kernel, stride, padding, bias=False)
        self.bn = nn.BatchNorm3d(out_channels, eps=BATCH_NORM_EPS)

    def forward(self, x: Tensor) -> Tensor:
        if self.is_strided:
            x = _pad_same(x, self.conv3d.kernel_size, self.conv3d.stride)
        return self.bn(self.conv3d(x)).relu_()


class _InceptionBlock(nn.Module):
    """Four branches, concatenated: a 1x1 convolution, two that reduce and then take 3x3, and one that pools."""

    def __init__(self, in_channels: int, channels: _BranchChannels) -> None:
        super().__init__()
        self.b0 = _ConvUnit(in_channels, channels.direct)
        self.b1a = _ConvUnit(in_channels, channels.first_reduction)
        self.b2a = _ConvUnit(in_channels, channels.second_reduction)
        self.b3b = _ConvUnit(in_channels, channels.pooled)
        self.b1b = _ConvUnit(channels.first_reduction, channels.first_3x3, kernel=3)
        self.b2b = _ConvUnit(channels.second_reduction, channels.second_3x3, kernel=3)
        self.pool = _MaxPool(kernel=(3, 3, 3), stride=(1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        branches = [
            self.b0(x),
            self.b1b(self.b1a(x)),
            self.b2b(self.b2a(x)),
            self.b3b(self.pool(x)),
        ]
        return torch.cat(branches, dim=1)


def i3d_network() -> nn.Sequential:
    """Build the RGB Inception-I3D without its classifier, with random weights.

    Returns:
        A network from pixels (num_clips, 3, frames, 224, 224) in [-1, 1] to features (num_clips, 1024, steps, 1, 1).
    """
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        Conv3d_1a_7x7=_ConvUnit(3, 64, kernel=7, stride=2),
        pool=_MaxPool(kernel=(1, 3, 3), stride=(1, 2, 2)),
        Conv3d_2b_1x1=_ConvUnit(64, 64),
        Conv3d_2c_3x3=_ConvUnit(64, 192, kernel=3),
    )
    in_channels = 192
    for name, channels in INCEPTION_BLOCKS.items():
        if name in POOL_BEFORE:
            layers[f"pool_{name}"] = _MaxPool(*POOL_BEFORE[name])
        layers[f"Mixed_{name}"] = _InceptionBlock(in_channels, channels)
        in_channels = channels.total
    layers["average"] = nn.AvgPool3d((2, 7, 7), stride=1)
    return nn.Sequential(layers)


class I3DEncoder(Encoder):
    """An encoder whose features are I3D's last activations for a centre crop, averaged over the clip's time steps.

    Args:
        options: The settings. `weights` is required, and is a file such as rgb_imagenet.pt or rgb_charades.pt.
        shrinks: Whether a large picture is shrunk before the crop. Without that the crop is at the video's own
            resolution however large it is, as in stores of format 2.

    Raises:
        InputError: If no weights are named, or a clip has fewer than `MIN_FRAMES` frames.
    """

    def __init__(self, options: EncoderOptions, shrinks: bool = True) -> None:
        if not options.weights:
            raise InputError("i3d needs its weights: --weights rgb_imagenet.pt or rgb_charades.pt")
        self._weights_path = Path(options.weights).expanduser().absolute()
        self._device = choose_device(options.device)
        self._shrinks = shrinks
        self.frames = options.frames or DEFAULT_FRAMES
        if self.frames < MIN_FRAMES:
            raise InputError(f"i3d takes at least {MIN_FRAMES} frames per clip")

        preprocessing = {"frames": self.frames}
        if shrinks:
            preprocessing["shrinks"] = True
        self.provenance = Provenance(
            encoder="i3d",
            seconds_per_row=options.seconds_per_row or DEFAULT_SECONDS_PER_CLIP,
            weights=file_key(self._weights_path),
            preprocessing=preprocessing,
            source=str(self._weights_path),
        )

    @property
    @override
    def batch_size(self) -> int:
        return CPU_BATCH_SIZE if self._device.type == "cpu" else GPU_BATCH_SIZE

    @override
    def prepare(self, frame: Frame) -> np.ndarray:
        width, height = frame.size
        shorter_side = min(width, height)
        if self._shrinks and shorter_side > MAX_SHORTER_SIDE:
            new_width = round(width * SHRUNK_SHORTER_SIDE / shorter_side)
            new_height = round(height * SHRUNK_SHORTER_SIDE / shorter_side)
            picture = frame.rgb((new_width, new_height))
        elif shorter_side < MIN_SHORTER_SIDE:
            picture = _enlarge(frame.rgb(), MIN_SHORTER_SIDE / shorter_side)
        else:
            picture = frame.rgb()
        return _center_crop(picture)

    @override
    @torch.inference_mode()
    def encode(self, clips: np.ndarray) -> np.ndarray:
        channels_first = torch.from_numpy(clips).to(self._device).permute(0, 4, 1, 2, 3)
        pixels = channels_first / HALF_PIXEL_RANGE - 1
        step_features = self._network(pixels).flatten(2)  # (num_clips, dim, steps)
        return step_features.mean(dim=2).cpu().numpy()

    @cached_property
    def _network(self) -> nn.Module:
        network = i3d_network()
        try:
            saved = torch.load(self._weights_path, map_location="cpu", weights_only=True)
            without_classifier = {name: value for name, value in saved.items() if not name.startswith("logits.")}
            network.load_state_dict(without_classifier)
        except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, KeyError, IndexError) as error:
            raise InputError(f"{self._weights_path}: not the weights of an RGB Inception-I3D") from error
        return network.to(self._device).eval()


def _enlarge(picture: np.ndarray, scale: float) -> np.ndarray:
    """Scale a uint8 (height, width, 3) picture bilinearly."""
    new_size = [round(side * scale) for side in picture.shape[:2]]
    batch = torch.from_numpy(picture.transpose(2, 0, 1)[None].copy())
    enlarged = F.interpolate(batch, new_size, mode="bilinear")[0]
    return enlarged.permute(1, 2, 0).numpy()


def _center_crop(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    top = round((height - CROP_SIDE) / 2)
    left = round((width - CROP_SIDE) / 2)
    return picture[top : top + CROP_SIDE, left : left + CROP_SIDE].copy()
