"""A weight-free encoder: the colour, outline and movement of whatever stands out from a dark background."""

import numpy as np

from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.errors import InputError
from feature_extraction.store import Provenance
from feature_extraction.video import Frame

SIDE = 40


class MotionEncoder:
    """Describes each colour channel by its image moments. Enough for the demo's shapes, and not for real footage."""

    frames = 4
    batch_size = 64

    def __init__(self, options: EncoderOptions) -> None:
        if options.weights or options.frames not in (None, self.frames):
            raise InputError(f"the motion encoder has no weights, and takes {self.frames} frames per clip")
        self.provenance = Provenance("motion", options.seconds_per_row or 1.0)

    def prepare(self, frame: Frame) -> np.ndarray:
        return frame.rgb((SIDE, SIDE))

    def encode(self, clips: np.ndarray) -> np.ndarray:
        count, _, height, width, _ = clips.shape
        ends = clips[:, [0, -1]].transpose(0, 4, 1, 2, 3)
        ink = (ends > 127).reshape(count, 3, 2, -1).astype(np.float32)
        y, x = (np.mgrid[:height, :width].reshape(2, -1) + 0.5) / [[height], [width]]
        sums = ink @ np.stack([x**0, x, y, x * x, y * y, y**3], axis=1).astype(np.float32)
        area = sums[..., 0] / (height * width)
        cx, cy, xx, yy, yyy = np.moveaxis(sums[..., 1:] / sums[..., :1].clip(1), -1, 0)
        wide, tall = (xx - cx * cx).clip(1e-6), (yy - cy * cy).clip(1e-6)
        skew = (yyy - 3 * cy * tall - cy**3) / tall**1.5
        outline = np.stack([area * 20, area / np.sqrt(wide * tall) / 12, wide / (wide + tall) * 2, skew], axis=-1)
        moved = np.stack([cx[..., 1] - cx[..., 0], cy[..., 1] - cy[..., 0]], axis=-1) * 10
        visible = (area > 0).all(axis=-1, keepdims=True)
        rows = np.concatenate([outline.mean(axis=2), moved.clip(0), (-moved).clip(0)], axis=-1) * visible
        return rows.reshape(count, -1).astype(np.float32)
