"""The pictures of a cut: upright, all of one size, and in the colours that a player shows for the source."""

from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from feature_extraction.containers import blamed_on
from feature_extraction.frames import Frame

# Colour matrices, by their numbers in ITU-T H.273, which FFmpeg uses.
BT709 = 1
UNSPECIFIED = 2
BT601 = 5
# For each matrix that FFmpeg's scaler knows, the scaler's number for it. Matrix 6 is BT.601 under another name.
SCALER_MATRICES = {BT709: BT709, 4: 4, BT601: BT601, 6: BT601, 7: 7, 9: 9}
# Players take an untagged picture for BT.709 from this width, or above this height.
HD_WIDTH = 1280
SD_HEIGHT = 576
LIMITED_BLACK = 16
NO_CHROMA = 128
# A picture whose shape is this close to the canvas's fills it.
SHAPE_TOLERANCE = 0.02


class ColourTags(NamedTuple):
    matrix: int
    range: int
    primaries: int
    transfer: int


class Canvas:
    """Takes its size and colours from the `first` frame, shrunk to at most `longest_side` pixels."""

    def __init__(self, first: Frame, longest_side: int) -> None:
        scale = min(1, longest_side / max(first.size))
        self.width, self.height = (_even(side * scale) for side in first.size)
        picture = first.picture
        self._matrix = _shown_matrix(picture)
        is_full_range = picture.color_range == ColorRange.JPEG and not _is_rgb(picture)
        self._range = ColorRange.JPEG if is_full_range else ColorRange.MPEG
        self._scaler = VideoReformatter()
        matrix_tag = self._matrix
        if picture.colorspace == UNSPECIFIED and self._matrix == _assumed_matrix(self.width, self.height):
            # Players differ in what they assume, and each should assume for the cut what it does for the source.
            matrix_tag = self._matrix if _is_rgb(picture) else UNSPECIFIED
        self.tags = ColourTags(matrix_tag, self._range, picture.color_primaries, picture.color_trc)

    def draw(self, frame: Frame) -> av.VideoFrame:
        """The frame as yuv420p, between black bars if its shape is not the canvas's."""
        width, height = self._fit(frame)
        stored_width, stored_height = frame.turned((width, height))
        with blamed_on(frame.path):
            scaled = self._scaler.reformat(
                frame.picture,
                stored_width,
                stored_height,
                "yuv420p",
                src_colorspace=None if _is_rgb(frame.picture) else SCALER_MATRICES[_shown_matrix(frame.picture)],
                dst_colorspace=SCALER_MATRICES[self._matrix],
                dst_color_range=self._range,
                interpolation="AREA",
                threads=1,
            )
        drawn = av.VideoFrame(self.width, self.height, "yuv420p")
        black = (0 if self._range == ColorRange.JPEG else LIMITED_BLACK, NO_CHROMA, NO_CHROMA)
        for source, target, level in zip(scaled.planes, drawn.planes, black):
            pixels = frame.upright(_pixels(source))
            subsampling = self.width // target.width
            top = (self.height - height) // 4 * 2 // subsampling
            left = (self.width - width) // 4 * 2 // subsampling
            _pixels(target)[:] = level
            _pixels(target)[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        return drawn

    def _fit(self, frame: Frame) -> tuple[int, int]:
        width, height = frame.size
        scale = min(self.width / width, self.height / height)
        spare_width = self.width - width * scale
        spare_height = self.height - height * scale
        if max(spare_width, spare_height) <= max(2, SHAPE_TOLERANCE * min(self.width, self.height)):
            return self.width, self.height
        return _even(width * scale), _even(height * scale)


def _even(side: float) -> int:
    pixels = max(2, round(side))
    return pixels + pixels % 2


def _pixels(plane: av.video.plane.VideoPlane) -> np.ndarray:
    """A (height, width) view of an 8-bit plane."""
    return np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]


def _is_rgb(picture: av.VideoFrame) -> bool:
    return picture.format.is_rgb or picture.format.has_palette


def _shown_matrix(picture: av.VideoFrame) -> int:
    if picture.colorspace in SCALER_MATRICES:
        return picture.colorspace
    return _assumed_matrix(picture.width, picture.height)


def _assumed_matrix(width: int, height: int) -> int:
    return BT709 if width >= HD_WIDTH or height > SD_HEIGHT else BT601
