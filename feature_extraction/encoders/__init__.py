"""Encoders turn clips into feature rows."""

from typing import Protocol

import numpy as np

from feature_extraction.store import Provenance


class Encoder(Protocol):
    @property
    def provenance(self) -> Provenance: ...

    def encode(self, clips: np.ndarray) -> np.ndarray:
        """uint8 RGB (clips, frames, height, width, 3) to float32 (clips, feature width). Rows are independent."""
        ...
