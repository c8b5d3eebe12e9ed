"""A decoded picture, and how a player shows it."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from feature_extraction.containers import blamed_on


@dataclass(frozen=True)
class Frame:
    picture: av.VideoFrame
    turns: int  # quarter turns, anticlockwise, that put it upright
    mirrored: bool  # whether left and right are swapped after those turns
    pixel_aspect: float
    path: Path
    # One per output size, since setting up a scaler costs more than using it.
    scalers: dict[tuple[int, int], VideoReformatter]

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, as shown."""
        width = max(1, round(self.picture.width * self.pixel_aspect))
        return self.turned((width, self.picture.height))

    def turned(self, size: tuple[int, int]) -> tuple[int, int]:
        """A size as shown from the size as stored, or the reverse."""
        width, height = size
        return (height, width) if self.turns % 2 else (width, height)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """Turn and mirror (height, width, ...) pixels from how they are stored to how they are shown."""
        pixels = np.rot90(pixels, self.turns)
        return pixels[:, ::-1] if self.mirrored else pixels

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Upright uint8 (height, width, 3), at its own size or squeezed to `size`."""
        width, height = self.turned(size or self.size)
        if (width, height) not in self.scalers:
            self.scalers[width, height] = VideoReformatter()
        with blamed_on(self.path):
            scaled = self.scalers[width, height].reformat(
                self.picture, width, height, "rgb24", interpolation="AREA" if size else "BILINEAR", threads=1
            )
        return self.upright(scaled.to_ndarray())


def orientation(picture: av.VideoFrame) -> tuple[int, bool]:
    """A frame's `turns` and `mirrored`, from the picture's display matrix."""
    turns = round(picture.rotation / 90)
    side_data = picture.side_data.get("DISPLAYMATRIX")
    if side_data is not None:
        matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)
        if np.linalg.det(matrix[:2, :2]) < 0:
            # FFmpeg's angle is that of the picture's x axis, which the mirror reflects.
            return (2 - turns) % 4, True
    return turns % 4, False
