"""Finds each caption's scene among all 1,000 of `reels`, as a check on an encoder's preprocessing and pooling.

A scene is one of the captioned MSR-VTT videos from which the reels were spliced.

python -m benchmarks.retrieval REELS ENCODER
"""

import json
import sys
from pathlib import Path

import numpy as np

from feature_extraction import timeline
from feature_extraction.encoders import build_encoder
from feature_extraction.encoders.protocol import Encoder
from feature_extraction.features import Features
from feature_extraction.sources import CachedVideo
from nlvl.data.annotations import read_annotations
from nlvl.data.records import Annotation, by_video
from nlvl.data.splits import SPLITS
from nlvl.text.query_encoder import TextContext
from nlvl.text.tower import TowerText

# A scene is seen through this many frames, or through one clip if a clip has more, as X-CLIP's of eight does.
FRAMES_PER_SCENE = 3
# Recall is reported at these ranks.
RECALL_RANKS = (1, 5, 10)


def _open_store(path: Path, encoder: Encoder) -> Features | None:
    """The store at a path, if there is one and this encoder made it."""
    if not path.is_dir():
        return None
    store = Features([path])
    return store if store.provenance == [encoder.provenance] else None


def _sample_times(scenes: list[Annotation], clips_per_scene: int) -> np.ndarray:
    """The middle second of each of so many equal parts of each scene, scene after scene."""
    centers = np.arange(clips_per_scene) + 0.5
    times = []
    for scene in scenes:
        for start, end in scene.spans:
            times.append(start + (end - start) * centers / clips_per_scene)
    return np.concatenate(times)


def _embed_scenes(
    root: Path, reel: str, scenes: list[Annotation], encoder: Encoder, store: Features | None
) -> np.ndarray:
    """The mean features of a few clips of each of a reel's scenes, (len(scenes), dim). Stored clips are reused."""
    source = CachedVideo(root / "videos" / f"{reel}.mp4", encoder)
    clips_per_scene = max(1, FRAMES_PER_SCENE // encoder.frames)
    times = _sample_times(scenes, clips_per_scene)
    clip_indices = timeline.to_clips(times, source.num_clips, source.duration).astype(int)
    if store is not None and reel in store:
        features = store.read(reel)[clip_indices]
    else:
        features = source.fetch(clip_indices).features
    return features.reshape(len(scenes), clips_per_scene, -1).mean(axis=1)


def _embed_captions(captions: list[str], encoder: Encoder) -> np.ndarray:
    """A unit vector for each caption, (len(captions), dim)."""
    text = TowerText(TextContext(video_encoder=lambda: encoder))
    text.preload(captions)
    return text.tokens(captions).values[:, 0].numpy()


def measure(root: Path, name: str) -> dict[str, float]:
    """Rank the scenes of every split for each caption, by cosine similarity.

    Args:
        root: The `reels` data set.
        name: The name of a video-text encoder.

    Returns:
        The percentage of the captions whose own scene is in the top k, for each k of `RECALL_RANKS`.
    """
    encoder = build_encoder(name)
    store = _open_store(root / "features", encoder)
    annotations = []
    for split in SPLITS:
        annotations += read_annotations(root / f"{split}.json")

    vectors_by_reel = []
    captions = []
    for reel, scenes in by_video(annotations).items():
        vectors_by_reel.append(_embed_scenes(root, reel, scenes, encoder, store))
        captions += [scene.query for scene in scenes]
    scene_vectors = np.concatenate(vectors_by_reel)
    caption_vectors = _embed_captions(captions, encoder)

    # (captions, scenes), with each caption's own scene on the diagonal.
    cosines = caption_vectors @ scene_vectors.T / np.linalg.norm(scene_vectors, axis=1)
    num_ranked_higher = (cosines > cosines.diagonal()[:, None]).sum(axis=1)
    recalls = {}
    for rank in RECALL_RANKS:
        fraction = float((num_ranked_higher < rank).mean())
        recalls[f"r@{rank}"] = round(100 * fraction, 1)
    return recalls


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), sys.argv[2])))
