"""Extraction beside the stock transformers processor and model in float32, on the same frames.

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
from feature_extraction.encoders import HUB_NAMES, build_encoder
from feature_extraction.encoders.hub import model_folder
from feature_extraction.video import TIME_TOLERANCE_SECONDS, VideoFile
from nlvl.cli.allocator import keep_freed_memory

STOCK_FRAMES = 8


@torch.inference_mode()
def stock(path: Path, times: np.ndarray, processor: Any, model: Any, whole_clips: bool) -> np.ndarray:
    """Decode everything, keep the frames on screen at `times`, and then encode them."""
    frames, shown = list[Any](), None
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for frame in container.decode(video=0):
            while (
                shown is not None
                and len(frames) < len(times)
                and frame.time > times[len(frames)] + TIME_TOLERANCE_SECONDS
            ):
                frames.append(shown.to_image())
            shown = frame
    assert shown is not None
    frames += [shown.to_image()] * (len(times) - len(frames))
    rows = []
    for first in range(0, len(frames), STOCK_FRAMES):
        pixels = processor(frames[first : first + STOCK_FRAMES], return_tensors="pt").pixel_values
        rows.append(
            (model.get_video_features(pixels[None]) if whole_clips else model.get_image_features(pixels)).pooler_output
        )
    return torch.nn.functional.normalize(torch.cat(rows)).numpy()


def measure(path: Path, name: str = "siglip2") -> dict[str, float]:
    """Both sides have their models loaded and warm before the clock starts."""
    keep_freed_memory()
    folder = model_folder(HUB_NAMES[name])
    encoder, model = build_encoder(name), transformers.AutoModel.from_pretrained(folder).eval()
    kind = transformers.VideoMAEImageProcessorPil if name == "xclip" else transformers.SiglipImageProcessorPil
    processor = kind.from_pretrained(folder)
    encode_clips(VideoFile(path), encoder, np.array([0]))
    began = time.perf_counter()
    rows = encode_clips(video := VideoFile(path), encoder).features
    ours, frames = time.perf_counter() - began, len(rows) * encoder.frames
    times = (np.arange(frames) + 0.5) * video.duration / frames

    def process(images: list[Any], **options: Any) -> Any:
        found = processor(images, **options)
        found["pixel_values"] = found.pixel_values.flatten(0, -4)
        return found

    stock(path, times[: encoder.frames], process, model, name == "xclip")
    began = time.perf_counter()
    cosines = (stock(path, times, process, model, name == "xclip") * rows).sum(axis=1)
    theirs = time.perf_counter() - began
    figures = {"frames": frames, "stock_fps": frames / theirs, "nlvl_fps": frames / ours, "faster": theirs / ours}
    return {
        key: round(float(value), 4)
        for key, value in (figures | {"mean_cosine": cosines.mean(), "least": cosines.min()}).items()
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), *sys.argv[2:])))
