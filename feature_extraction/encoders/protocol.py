"""What an encoder offers, and how one is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from feature_extraction.errors import InputError
from feature_extraction.store import Provenance
from feature_extraction.video import Frame

PRECISIONS = ("auto", "float32")
MAX_FRAMES = 256


@dataclass(frozen=True)
class EncoderOptions:
    """None leaves a choice to the encoder."""

    weights: str | None = None
    seconds_per_row: float | None = None
    frames: int | None = None
    precision: str = "auto"
    device: str | None = None

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise InputError(f"the precision is {self.precision!r}; choose {' or '.join(PRECISIONS)}")
        if self.seconds_per_row is not None and not 0.04 <= self.seconds_per_row <= 3600:
            raise InputError("the seconds per row must be between 0.04 and 3600")
        if self.frames is not None and not 1 <= self.frames <= MAX_FRAMES:
            raise InputError(f"the frames per clip must be between 1 and {MAX_FRAMES}")


class Encoder(Protocol):
    """A row depends on its own clip alone, so any clips may be encoded, in any order. Weights load on first use."""

    provenance: Provenance
    frames: int  # of a clip, evenly spaced

    @property
    def batch_size(self) -> int:
        """Clips at a time."""

    def prepare(self, frame: Frame) -> np.ndarray:
        """A frame as uint8 (height, width, 3). Runs on the decoding thread."""

    def encode(self, clips: np.ndarray) -> np.ndarray:
        """uint8 (clips, frames, height, width, 3) to float32 (clips, feature width)."""


@runtime_checkable
class VideoTextEncoder(Encoder, Protocol):
    """An encoder whose rows can be compared with sentences."""

    center_text: bool  # whether all its sentences share a direction that makes some clips match everything

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        """Unit vectors (sentences, feature width)."""

    def preview(self) -> Encoder | None:
        """A much cheaper encoder into the same space, if there is one."""
