"""Finds each caption's clip among all 1,000 of `reels`, as a check on an encoder's preprocessing and pooling.

python -m benchmarks.retrieval REELS ENCODER
"""

import json
import sys
from pathlib import Path

import numpy as np

from feature_extraction import timeline
from feature_extraction.encoders import build_encoder
from feature_extraction.features import Features
from feature_extraction.sources import CachedVideo
from nlvl.data.annotations import read_annotations
from nlvl.data.records import by_video
from nlvl.data.splits import SPLITS
from nlvl.text.tower import TowerText

FRAMES = 3


def measure(root: Path, name: str) -> dict[str, float]:
    """A clip is the mean of a few rows from its stretch of its reel: three frames, or X-CLIP's one row of eight."""
    encoder, clips, captions = build_encoder(name), [], []
    store = Features([root / "features"]) if (root / "features").is_dir() else None
    for video, rows in by_video(row for split in SPLITS for row in read_annotations(root / f"{split}.json")).items():
        source = CachedVideo(root / "videos" / f"{video}.mp4", encoder)
        count = max(1, FRAMES // encoder.frames)
        times = np.array(
            [start + (end - start) * (np.arange(count) + 0.5) / count for row in rows for start, end in row.spans]
        )
        chosen = timeline.to_clips(times.ravel(), source.num_clips, source.duration).astype(int)
        stored = store and store.provenance == [encoder.provenance] and video in store
        seen = store.read(video)[chosen] if store and stored else source.fetch(chosen).features
        clips.append(seen.reshape(len(rows), count, -1).mean(axis=1))
        captions += [row.query for row in rows]
    text, vectors = TowerText(lambda: encoder), np.concatenate(clips)
    text.preload(captions)
    similar = text.tokens(captions).values[:, 0].numpy() @ vectors.T / np.linalg.norm(vectors, axis=1)
    ranks = (similar > similar.diagonal()[:, None]).sum(axis=1)
    return {f"r@{k}": round(100 * float((ranks < k).mean()), 1) for k in (1, 5, 10)}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), sys.argv[2])))
