"""Redrawing frames for a new video file: upright, all of one size, and in the colours that a player shows."""

from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from feature_extraction.containers import as_video_error
from feature_extraction.frames import Frame

# Colour matrices, by their numbers in ITU-T H.273, which FFmpeg uses.
BT709 = 1
UNSPECIFIED = 2
FCC = 4
BT601 = 5
SMPTE170M = 6  # BT.601 under another name
SMPTE240M = 7
BT2020 = 9
# For each matrix that FFmpeg's scaler knows, the scaler's number for it.
SCALER_MATRICES = {BT709: BT709, FCC: FCC, BT601: BT601, SMPTE170M: BT601, SMPTE240M: SMPTE240M, BT2020: BT2020}
# Players take an untagged picture for BT.709 from this width, or above this height.
HD_WIDTH = 1280
SD_HEIGHT = 576
# The 8-bit levels of black: luma in each of the two ranges, and chroma in both.
FULL_RANGE_BLACK = 0
LIMITED_RANGE_BLACK = 16
NEUTRAL_CHROMA = 128
# A picture is stretched to fill the canvas if its bars would add up to no more than the larger of these.
STRETCH_PIXELS = 2
STRETCH_FRACTION = 0.02  # of the canvas's shorter side


class ColourTags(NamedTuple):
    """What a video stream says about its colours, in FFmpeg's numbers.

    Attributes:
        matrix: The matrix between RGB and YUV, such as `BT709`.
        range: Limited (`ColorRange.MPEG`) or full (`ColorRange.JPEG`).
        primaries: The colour primaries.
        transfer: The transfer characteristic.
    """

    matrix: int
    range: int
    primaries: int
    transfer: int


class Canvas:
    """Converts frames to yuv420p pictures of one size and colour space.

    Args:
        first_frame: The frame whose size and colours the canvas takes.
        longest_side: The most pixels on either side. A larger frame is shrunk to it.

    Attributes:
        width: In pixels, rounded up to an even number.
        height: In pixels, rounded up to an even number.
        tags: The colour tags to write with the pictures.
    """

    def __init__(self, first_frame: Frame, longest_side: int) -> None:
        width, height = first_frame.size
        scale = min(1, longest_side / max(width, height))
        self.width = _round_to_even(width * scale)
        self.height = _round_to_even(height * scale)
        self._scaler = VideoReformatter()

        picture = first_frame.picture
        self._matrix = _shown_matrix(picture)
        is_full_range = picture.color_range == ColorRange.JPEG and not _is_rgb(picture)
        self._range = ColorRange.JPEG if is_full_range else ColorRange.MPEG
        black_luma = FULL_RANGE_BLACK if is_full_range else LIMITED_RANGE_BLACK
        self._black_levels = (black_luma, NEUTRAL_CHROMA, NEUTRAL_CHROMA)
        self.tags = ColourTags(self._matrix_tag(picture), self._range, picture.color_primaries, picture.color_trc)

    def draw(self, frame: Frame) -> av.VideoFrame:
        """Draw a frame upright in the middle of the canvas.

        Args:
            frame: A frame of any size and pixel format.

        Returns:
            A yuv420p picture of the canvas's size, with black bars if the frame has another aspect ratio.

        Raises:
            VideoError: If FFmpeg cannot convert the picture.
        """
        width, height = self._fitted_size(frame)
        scaled = self._scale(frame, width, height)
        top_margin = _even_margin(self.height - height)
        left_margin = _even_margin(self.width - width)

        drawn = av.VideoFrame(self.width, self.height, "yuv420p")
        for source_plane, target_plane, black_level in zip(scaled.planes, drawn.planes, self._black_levels):
            source = frame.upright(_plane_pixels(source_plane))
            subsampling = self.width // target_plane.width
            top = top_margin // subsampling
            left = left_margin // subsampling
            target = _plane_pixels(target_plane)
            target[:] = black_level
            target[top : top + source.shape[0], left : left + source.shape[1]] = source
        return drawn

    def _matrix_tag(self, picture: av.VideoFrame) -> int:
        """Choose the matrix to name in the new file."""
        # Players differ in what they assume of untagged video, and each should assume for the new file what it does
        # for the source. So it stays untagged, unless its new size would change the assumption.
        is_untagged = picture.colorspace == UNSPECIFIED and not _is_rgb(picture)
        if is_untagged and self._matrix == _assumed_matrix(self.width, self.height):
            return UNSPECIFIED
        return self._matrix

    def _fitted_size(self, frame: Frame) -> tuple[int, int]:
        """Find the largest (width, height) at which the frame fits the canvas."""
        width, height = frame.size
        scale = min(self.width / width, self.height / height)
        spare_width = self.width - width * scale
        spare_height = self.height - height * scale
        max_stretch = max(STRETCH_PIXELS, STRETCH_FRACTION * min(self.width, self.height))
        if max(spare_width, spare_height) <= max_stretch:
            return self.width, self.height
        return _round_to_even(width * scale), _round_to_even(height * scale)

    def _scale(self, frame: Frame, width: int, height: int) -> av.VideoFrame:
        """Convert a picture to the canvas's colours, and to a size that is `width` by `height` once it is upright."""
        stored_width, stored_height = frame.rotate_size((width, height))
        source_matrix = None if _is_rgb(frame.picture) else SCALER_MATRICES[_shown_matrix(frame.picture)]
        with as_video_error(frame.path):
            return self._scaler.reformat(
                frame.picture,
                stored_width,
                stored_height,
                "yuv420p",
                src_colorspace=source_matrix,
                dst_colorspace=SCALER_MATRICES[self._matrix],
                dst_color_range=self._range,
                interpolation="AREA",
                threads=1,
            )


def _round_to_even(side: float) -> int:
    """Round a side to whole pixels, and then up to the even number that yuv420p needs."""
    pixels = max(2, round(side))
    return pixels + pixels % 2


def _even_margin(spare_pixels: int) -> int:
    """Halve the spare pixels, rounding down to an even number so that luma and chroma stay aligned."""
    half = spare_pixels // 2
    return half - half % 2


def _plane_pixels(plane: av.video.plane.VideoPlane) -> np.ndarray:
    """View an 8-bit plane as a (height, width) array."""
    padded_lines = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
    return padded_lines[:, : plane.width]


def _is_rgb(picture: av.VideoFrame) -> bool:
    return picture.format.is_rgb or picture.format.has_palette


def _shown_matrix(picture: av.VideoFrame) -> int:
    """Give the colour matrix with which a player shows the picture."""
    if picture.colorspace in SCALER_MATRICES:
        return picture.colorspace
    return _assumed_matrix(picture.width, picture.height)


def _assumed_matrix(width: int, height: int) -> int:
    """Give the colour matrix that players assume for an untagged picture of this size."""
    return BT709 if width >= HD_WIDTH or height > SD_HEIGHT else BT601
