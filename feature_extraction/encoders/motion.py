"""A weight-free encoder: the colour, outline and movement of whatever stands out from a dark background."""

import numpy as np

from feature_extraction.encoders.protocol import EncoderOptions, register_encoder
from feature_extraction.errors import InputError
from feature_extraction.frames import Frame
from feature_extraction.provenance import Provenance

SIDE = 40
# A pixel belongs to a colour's shape if that channel is above this.
BRIGHT = 127
SMALLEST_VARIANCE = 1e-6
# These bring the demo's areas and movements to about unit size.
AREA_SCALE = 20
MOVEMENT_SCALE = 10
# A filled rectangle's area is this many times the product of its two standard deviations.
RECTANGLE_FILL = 12


@register_encoder("motion")
class MotionEncoder:
    """Describes each colour channel by its image moments. That is enough for the demo's shapes, and not for footage.

    Args:
        options: Only the length of a clip can be chosen.

    Raises:
        InputError: If weights or another number of frames are asked for.
    """

    frames = 4
    batch_size = 64

    def __init__(self, options: EncoderOptions) -> None:
        if options.weights or options.frames not in (None, self.frames):
            raise InputError(f"the motion encoder has no weights, and takes {self.frames} frames per clip")
        self.provenance = Provenance("motion", options.seconds_per_row or 1.0)

    def prepare(self, frame: Frame) -> np.ndarray:
        """Shrink a frame.

        Args:
            frame: A decoded frame.

        Returns:
            uint8 (SIDE, SIDE, 3).
        """
        return frame.rgb((SIDE, SIDE))

    def encode(self, clips: np.ndarray) -> np.ndarray:
        """Compare each clip's first and last frame.

        Args:
            clips: uint8 (clips, frames, height, width, 3).

        Returns:
            float32 (clips, 24): for each colour, four numbers for its outline and four for its movement.
        """
        num_clips, _, height, width, _ = clips.shape
        first_and_last = clips[:, [0, -1]].transpose(0, 4, 1, 2, 3)
        shapes = (first_and_last > BRIGHT).reshape(num_clips, 3, 2, -1).astype(np.float32)

        # Each moment is (clips, colours, first and last frame).
        y, x = (np.mgrid[:height, :width].reshape(2, -1) + 0.5) / [[height], [width]]
        sums = shapes @ np.stack([np.ones_like(x), x, y, x * x, y * y, y**3], axis=1).astype(np.float32)
        area = sums[..., 0] / (height * width)
        mean_x, mean_y, mean_xx, mean_yy, mean_yyy = np.moveaxis(sums[..., 1:] / sums[..., :1].clip(1), -1, 0)
        variance_x = (mean_xx - mean_x * mean_x).clip(SMALLEST_VARIANCE)
        variance_y = (mean_yy - mean_y * mean_y).clip(SMALLEST_VARIANCE)

        fill = area / np.sqrt(variance_x * variance_y) / RECTANGLE_FILL
        aspect = variance_x / (variance_x + variance_y) * 2
        skew = (mean_yyy - 3 * mean_y * variance_y - mean_y**3) / variance_y**1.5
        outline = np.stack([area * AREA_SCALE, fill, aspect, skew], axis=-1).mean(axis=2)
        shift = np.stack([mean_x[..., 1] - mean_x[..., 0], mean_y[..., 1] - mean_y[..., 0]], axis=-1) * MOVEMENT_SCALE

        features = np.concatenate([outline, shift.clip(0), (-shift).clip(0)], axis=-1)
        is_visible = (area > 0).all(axis=-1, keepdims=True)
        return (features * is_visible).reshape(num_clips, -1).astype(np.float32)
