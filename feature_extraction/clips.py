"""Chosen clips of a video, decoded on one thread while the ones before them are encoded on another."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from feature_extraction import cuts, timeline
from feature_extraction.encoders.protocol import Encoder
from feature_extraction.errors import VideoError
from feature_extraction.video import VideoFile

MAX_ROWS = 1_000_000
# Called with the number of clips just encoded.
Progress = Callable[[int], object]
T = TypeVar("T")


class Clips(NamedTuple):
    features: np.ndarray  # (clips, feature width)
    changes: np.ndarray  # (clips, cuts.STEPS): how much the picture changes at each step through the clip


def clip_count(video: VideoFile, encoder: Encoder) -> int:
    if (count := timeline.num_clips_in(video.duration, encoder.provenance.seconds_per_row)) > MAX_ROWS:
        raise VideoError(f"{video.path}: would have {count} rows, over the limit of {MAX_ROWS}; use longer rows")
    return count


def encode_clips(
    video: VideoFile, encoder: Encoder, chosen: np.ndarray | None = None, progress: Progress | None = None
) -> Clips:
    """The `chosen` clips, which must ascend, or all."""
    count = clip_count(video, encoder)
    chosen = np.arange(count) if chosen is None else chosen
    rows, changes, done = None, np.empty((len(chosen), cuts.STEPS), np.float32), 0
    for pixels, changed in _ahead(_batches(video, encoder, chosen, count)):
        encoded = encoder.encode(pixels)
        if not np.isfinite(encoded).all():
            raise VideoError(f"{video.path}: the encoder gave values that are not finite; try --precision float32")
        rows = np.empty((len(chosen), encoded.shape[1]), np.float32) if rows is None else rows
        rows[done : done + len(pixels)], changes[done : done + len(pixels)] = encoded, changed
        done += len(pixels)
        if progress:
            progress(len(pixels))
    assert rows is not None
    return Clips(rows, changes)


def _batches(video: VideoFile, encoder: Encoder, chosen: np.ndarray, count: int) -> Iterator[tuple[np.ndarray, ...]]:
    places = np.concatenate([(np.arange(encoder.frames) + 0.5) / encoder.frames, np.linspace(0, 1, cuts.STEPS + 1)])
    order = np.argsort(places, kind="stable")
    frames = video.frames(timeline.to_seconds((chosen[:, None] + places[order]).ravel(), count, video.duration))
    shrunk, small = None, np.empty(0)
    for first in range(0, len(chosen), encoder.batch_size):
        pixels, changes = [], []
        for _ in chosen[first : first + encoder.batch_size]:
            seen, thumbnails = [], []
            for place, frame in zip(order, islice(frames, len(order))):
                if place < encoder.frames:
                    seen.append(encoder.prepare(frame))
                else:
                    # One frame ends a clip and starts the next, and may last for several steps.
                    small = small if frame is shrunk else frame.rgb(cuts.THUMBNAIL)
                    shrunk = frame
                    thumbnails.append(small)
            pixels.append(np.stack(seen))
            changes.append(cuts.changes(np.stack(thumbnails)))
        yield np.stack(pixels), np.stack(changes)


def _ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
