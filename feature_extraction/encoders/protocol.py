"""What an encoder offers, how one is asked for, and the registry of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np

from feature_extraction.errors import InputError
from feature_extraction.frames import Frame
from feature_extraction.provenance import Provenance
from feature_extraction.registry import Registry

PRECISIONS = ("auto", "float32")
MAX_FRAMES = 256
# The range of a clip's length, in seconds.
SHORTEST_CLIP = 0.04
LONGEST_CLIP = 3600


@dataclass(frozen=True)
class EncoderOptions:
    """What the user, or an earlier store or model, asks of an encoder. None leaves a choice to the encoder.

    Attributes:
        weights: Where its weights are.
        seconds_per_row: The length of a clip.
        frames: How many frames of a clip it sees.
        precision: "auto" for the quickest that is close enough, or "float32".
        device: Where to run.
    """

    weights: str | None = None
    seconds_per_row: float | None = None
    frames: int | None = None
    precision: str = "auto"
    device: str | None = None

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise InputError(f"the precision is {self.precision!r}; choose {' or '.join(PRECISIONS)}")
        if self.seconds_per_row is not None and not SHORTEST_CLIP <= self.seconds_per_row <= LONGEST_CLIP:
            raise InputError(f"the seconds per row must be between {SHORTEST_CLIP} and {LONGEST_CLIP}")
        if self.frames is not None and not 1 <= self.frames <= MAX_FRAMES:
            raise InputError(f"the frames per clip must be between 1 and {MAX_FRAMES}")


class Encoder(Protocol):
    """Turns clips into features. A clip's features depend on that clip alone, so clips may come in any order.

    Attributes:
        provenance: How it makes features. Its `encoder` is the registered name, by which it is built again.
        frames: How many evenly spaced frames of a clip it sees.
    """

    provenance: Provenance
    frames: int

    @property
    def batch_size(self) -> int:
        """How many clips to encode at a time."""

    def prepare(self, frame: Frame) -> np.ndarray:
        """Resize and crop a frame. This runs on the decoding thread.

        Args:
            frame: A decoded frame; `frame.rgb((width, height))` gives its pixels.

        Returns:
            uint8 (height, width, 3).
        """

    def encode(self, clips: np.ndarray) -> np.ndarray:
        """Encode clips. Weights are best loaded on the first call, since a cached video needs none.

        Args:
            clips: uint8 (clips, frames, height, width, 3).

        Returns:
            float32 (clips, D).
        """


@runtime_checkable
class VideoTextEncoder(Encoder, Protocol):
    """An encoder whose features can be compared with sentences, so that it answers with no training.

    Attributes:
        center_text: Whether to subtract the mean sentence from each query. It helps if all sentences share a
            direction that makes some clips match everything.
    """

    center_text: bool

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        """Encode sentences.

        Args:
            sentences: Any text.

        Returns:
            float32 unit vectors (sentences, D).
        """

    def preview(self) -> Encoder | None:
        """Offer a first look at a whole video, for searching on a budget.

        Returns:
            A much cheaper encoder into the same space, or None if there is none.
        """


EncoderFactory = Callable[[EncoderOptions], Encoder]
ENCODERS: Registry[EncoderFactory] = Registry("encoder")

Factory = TypeVar("Factory", bound=EncoderFactory)


def register_encoder(name: str) -> Callable[[Factory], Factory]:
    """Make an encoder available as `--encoder NAME` and `dataset.encoder=NAME`, and to the models trained on it.

    Args:
        name: Letters, digits and underscores.

    Returns:
        A decorator for a class or a function that takes `EncoderOptions` and gives an `Encoder`.
    """

    def register(factory: Factory) -> Factory:
        ENCODERS.add(name, factory, factory.__module__)
        return factory

    return register
