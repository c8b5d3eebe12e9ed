"""Times feature extraction beside the stock transformers processor and model in float32, on the same frames.

python -m benchmarks.extraction VIDEO [ENCODER]
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
import transformers

from feature_extraction.clips import encode_clips
from feature_extraction.encoders import build_encoder
from feature_extraction.encoders.builtin import HUB_NAMES
from feature_extraction.encoders.hub import model_folder
from feature_extraction.video import TIME_TOLERANCE_SECONDS, VideoFile
from nlvl.cli.allocator import keep_freed_memory

# How many frames the stock model gets at a time. For X-CLIP they are one clip.
STOCK_BATCH_FRAMES = 8
# Figures are printed to this many decimal places.
DECIMALS = 4


class StockEncoder:
    """The baseline: decode a whole video, then run transformers' own image processor and model.

    Args:
        name: "siglip2", which encodes single frames, or "xclip", which encodes whole clips.
    """

    def __init__(self, name: str) -> None:
        folder = model_folder(HUB_NAMES[name])
        self.takes_clips = name == "xclip"
        self.model = transformers.AutoModel.from_pretrained(folder).eval()
        if self.takes_clips:
            self.processor = transformers.VideoMAEImageProcessorPil.from_pretrained(folder)
        else:
            self.processor = transformers.SiglipImageProcessorPil.from_pretrained(folder)

    @torch.inference_mode()
    def encode(self, path: Path, times: np.ndarray) -> np.ndarray:
        """Encode the frames that are on screen at some times.

        Args:
            path: The video file.
            times: (num_frames,) seconds, in rising order.

        Returns:
            (num_clips, dim) unit vectors.
        """
        images = _decode_images(path, times)
        features = []
        for start in range(0, len(images), STOCK_BATCH_FRAMES):
            batch = self.processor(images[start : start + STOCK_BATCH_FRAMES], return_tensors="pt")
            # The video processor adds a leading axis. Either way, this is (frames, channels, height, width).
            pixels = batch.pixel_values.flatten(0, -4)
            if self.takes_clips:
                output = self.model.get_video_features(pixels[None])
            else:
                output = self.model.get_image_features(pixels)
            features.append(output.pooler_output)
        return torch.nn.functional.normalize(torch.cat(features)).numpy()


def _decode_images(path: Path, times: np.ndarray) -> list[Any]:
    """Decode every frame of a video, and keep as a PIL image the one that is on screen at each time."""
    images: list[Any] = []
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        frames = container.decode(video=0)
        on_screen = next(frames)
        for next_frame in frames:
            while len(images) < len(times) and next_frame.time > times[len(images)] + TIME_TOLERANCE_SECONDS:
                images.append(on_screen.to_image())
            on_screen = next_frame
    # The last frame stays on screen for any times that are left.
    num_left = len(times) - len(images)
    return images + [on_screen.to_image()] * num_left


def measure(path: Path, name: str = "siglip2") -> dict[str, float]:
    """Encode a video in both ways. Each side has its model loaded and warm before its clock starts.

    Args:
        path: The video file.
        name: The encoder: "siglip2" or "xclip".

    Returns:
        The number of frames, each side's frames per second, how many times as fast nlvl is, and the mean and the
        least cosine between the two sides' features of a clip.
    """
    keep_freed_memory()
    encoder = build_encoder(name)
    stock = StockEncoder(name)

    encode_clips(VideoFile(path), encoder, np.array([0]))  # warms up
    began = time.perf_counter()
    video = VideoFile(path)
    features = encode_clips(video, encoder).features
    nlvl_seconds = time.perf_counter() - began

    num_frames = len(features) * encoder.frames
    times = (np.arange(num_frames) + 0.5) * video.duration / num_frames

    stock.encode(path, times[: encoder.frames])  # warms up
    began = time.perf_counter()
    stock_features = stock.encode(path, times)
    cosines = (stock_features * features).sum(axis=1)
    stock_seconds = time.perf_counter() - began

    figures = {
        "frames": num_frames,
        "stock_fps": num_frames / stock_seconds,
        "nlvl_fps": num_frames / nlvl_seconds,
        "faster": stock_seconds / nlvl_seconds,
        "mean_cosine": cosines.mean(),
        "least": cosines.min(),
    }
    return {key: round(float(value), DECIMALS) for key, value in figures.items()}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), *sys.argv[2:])))
