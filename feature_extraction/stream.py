"""The interface that every layout of features on disk offers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import numpy as np

from feature_extraction.provenance import Provenance


class Stream(Protocol):
    """One kind of features, such as RGB or optical flow, for a set of videos.

    A stream keeps no file open, so it can be pickled and sent to another process.

    Attributes:
        path: The file or folder that holds the features.
        provenance: How they were made, or None if the layout does not record that.
    """

    path: Path
    provenance: Provenance | None

    def names(self) -> Iterable[str]:
        """Return the names of the videos. Each name means one video."""

    def duration(self, name: str) -> float | None:
        """Look up the measured duration of a video.

        Args:
            name: One of `names()`, exactly.

        Returns:
            The duration in seconds, or None if the layout does not record it.
        """

    def read(self, name: str) -> np.ndarray:
        """Read the features of a video.

        Args:
            name: One of `names()`, exactly.

        Returns:
            The array as it was saved, usually (num_clips, dim). Its shape and type are not checked.

        Raises:
            VideoError: If the features are damaged, or it is unclear which array holds them.
        """
