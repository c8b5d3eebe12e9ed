"""A decoded picture, with the rotation, mirroring and pixel shape with which a player shows it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from feature_extraction.containers import as_video_error


@dataclass(frozen=True)
class Frame:
    """One frame of a video.

    Attributes:
        picture: The decoded picture, as it is stored.
        quarter_turns: The anticlockwise quarter turns, from 0 to 3, that put it upright.
        mirrored: Whether left and right are swapped after those turns.
        pixel_aspect: The width of a stored pixel divided by its height.
        path: The video file, to name in errors.
        scalers: FFmpeg scalers by output (width, height). Frames share them, since setting up a scaler costs more
            than using it.
    """

    picture: av.VideoFrame
    quarter_turns: int
    mirrored: bool
    pixel_aspect: float
    path: Path
    scalers: dict[tuple[int, int], VideoReformatter]

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) in pixels at which a player shows the frame."""
        width = max(1, round(self.picture.width * self.pixel_aspect))
        return self.rotate_size((width, self.picture.height))

    def rotate_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Convert a size as stored to the size as shown, or the reverse.

        Args:
            size: A (width, height).

        Returns:
            The same size, with its sides swapped if the picture is stored on its side.
        """
        width, height = size
        is_sideways = self.quarter_turns % 2 == 1
        return (height, width) if is_sideways else (width, height)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """Rotate and mirror pixels from how they are stored to how they are shown.

        Args:
            pixels: (height, width, ...) as stored.

        Returns:
            A view of them as shown.
        """
        pixels = np.rot90(pixels, self.quarter_turns)
        return pixels[:, ::-1] if self.mirrored else pixels

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Convert the frame to upright RGB pixels.

        Args:
            size: The (width, height) to resize to, whatever the frame's aspect ratio. None keeps its size as shown.

        Returns:
            uint8 (height, width, 3).

        Raises:
            VideoError: If FFmpeg cannot convert the picture.
        """
        width, height = self.rotate_size(size or self.size)
        if (width, height) not in self.scalers:
            self.scalers[width, height] = VideoReformatter()
        scaler = self.scalers[width, height]
        interpolation = "AREA" if size else "BILINEAR"
        with as_video_error(self.path):
            scaled = scaler.reformat(self.picture, width, height, "rgb24", interpolation=interpolation, threads=1)
        return self.upright(scaled.to_ndarray())


class Orientation(NamedTuple):
    """How a stored picture is put upright.

    Attributes:
        quarter_turns: Anticlockwise quarter turns, from 0 to 3.
        mirrored: Whether left and right are swapped after those turns.
    """

    quarter_turns: int
    mirrored: bool


def read_orientation(picture: av.VideoFrame) -> Orientation:
    """Read a picture's orientation from its display matrix.

    Args:
        picture: A picture straight from the decoder, with its side data.

    Returns:
        Its rotation, to the nearest quarter turn, and whether it is mirrored.
    """
    quarter_turns = round(picture.rotation / 90)
    mirrored = _is_mirrored(picture)
    if mirrored:
        # FFmpeg's angle is that of the picture's x axis, which the mirror reflects.
        quarter_turns = 2 - quarter_turns
    return Orientation(quarter_turns % 4, mirrored)


def _is_mirrored(picture: av.VideoFrame) -> bool:
    side_data = picture.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return False
    display_matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)
    return bool(np.linalg.det(display_matrix[:2, :2]) < 0)
