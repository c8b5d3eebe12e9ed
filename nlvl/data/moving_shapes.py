"""The demo's data: generated videos of moving shapes, with sentences that take both words and frames to place."""

import json
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np

from feature_extraction.files import write_text
from feature_extraction.writing import write_video

SIZE, ZOOM = 40, 2
FPS = 4
RADIUS = 5
COLOURS = ("red", "green", "blue")
SHAPES = ("square", "cross", "triangle")
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
EVENTS = list(product(COLOURS, SHAPES, DIRECTIONS))


def _draw(colour: str, shape: str, direction: str, frames: int, rng: np.random.Generator) -> np.ndarray:
    reach = SIZE / 2 - RADIUS - 1
    heading = np.array(DIRECTIONS[direction])
    path = SIZE / 2 + np.linspace(-reach, reach, frames)[:, None] * heading + rng.uniform(-reach, reach) * heading[::-1]
    x = np.arange(SIZE)[None, None, :] - path[:, 0, None, None]
    y = np.arange(SIZE)[None, :, None] - path[:, 1, None, None]
    inside = (abs(x) < RADIUS) & (abs(y) < RADIUS)
    if shape == "cross":
        inside &= (abs(x) < RADIUS / 3) | (abs(y) < RADIUS / 3)
    elif shape == "triangle":
        inside &= 2 * abs(x) < y + RADIUS
    scene = np.zeros((frames, SIZE, SIZE, 3), np.uint8)
    scene[..., COLOURS.index(colour)] = inside * 200
    return scene


def draw_video(rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[float, float]], list[str]]:
    """Frames (n, SIZE, SIZE, 3) of several different events in random order, with their spans and sentences."""
    scenes, spans, sentences, frames = [], [], [], 0
    for index in rng.choice(len(EVENTS), rng.integers(4, 7), replace=False):
        colour, shape, direction = EVENTS[index]
        pause, length = int(rng.integers(0, 2 * FPS)), int(rng.integers(3 * FPS, 7 * FPS))
        scenes += [np.zeros((pause, SIZE, SIZE, 3), np.uint8), _draw(colour, shape, direction, length, rng)]
        frames += pause + length
        spans.append(((frames - length) / FPS, frames / FPS))
        sentences.append(f"the {colour} {shape} moves {direction}")
    scenes.append(np.zeros((-frames % FPS, SIZE, SIZE, 3), np.uint8))
    return np.concatenate(scenes), spans, sentences


def write_demo(root: Path, videos: dict[str, int], seed: int = 0) -> None:
    """Write a data set of video files, with `videos[split]` in each split."""
    rng = np.random.default_rng(seed)
    for split, count in videos.items():
        entries = {}
        for video in (f"{split}{number:03}" for number in range(count)):
            frames, spans, sentences = draw_video(rng)
            entries[video] = {"duration": len(frames) / FPS, "timestamps": spans, "sentences": sentences}
            write_video(
                root / "videos" / f"{video}.mp4", frames.repeat(ZOOM, axis=1).repeat(ZOOM, axis=2), Fraction(FPS)
            )
        write_text(root / f"{split}.json", json.dumps(entries))
