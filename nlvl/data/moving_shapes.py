"""The demo's data: generated videos of moving shapes, with sentences that take both words and frames to place."""

import json
from collections.abc import Mapping
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np

from feature_extraction.files import write_text
from feature_extraction.writing import write_video
from nlvl.data.records import Span

# Frames are drawn this many pixels square, and enlarged by this factor in the video files.
FRAME_SIZE = 40
ZOOM = 2
FPS = 4
# Half a shape's width, and half the thickness of a cross's bars, in pixels.
RADIUS = 5
BAR_RADIUS = RADIUS / 3
# The value of a shape's one colour channel, out of 255. The background is black.
BRIGHTNESS = 200
# The ranges that a video's plan is drawn from, each without its upper end.
NUM_EVENTS_RANGE = (4, 7)
PAUSE_FRAMES_RANGE = (0, 2 * FPS)
EVENT_FRAMES_RANGE = (3 * FPS, 7 * FPS)

# In the order of the RGB channels.
COLOURS = ("red", "green", "blue")
SHAPES = ("square", "cross", "triangle")
# Each direction's (x, y), where y grows downwards.
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
# Every (colour, shape, direction) that a video can show.
EVENTS = list(product(COLOURS, SHAPES, DIRECTIONS))


def _black_frames(num_frames: int) -> np.ndarray:
    return np.zeros((num_frames, FRAME_SIZE, FRAME_SIZE, 3), np.uint8)


def _draw_event(colour: str, shape: str, direction: str, num_frames: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a shape that crosses the picture in a straight line, at a random distance from the middle."""
    # The furthest that the shape's centre goes from the middle, so that all of the shape stays in view.
    reach = FRAME_SIZE / 2 - RADIUS - 1
    heading = np.array(DIRECTIONS[direction])
    forward = np.linspace(-reach, reach, num_frames)[:, None] * heading
    sideways = rng.uniform(-reach, reach) * heading[::-1]
    centres = FRAME_SIZE / 2 + forward + sideways  # (num_frames, 2)

    # Each pixel's offset from the shape's centre. Together they broadcast to (num_frames, height, width).
    x = np.arange(FRAME_SIZE)[None, None, :] - centres[:, 0, None, None]
    y = np.arange(FRAME_SIZE)[None, :, None] - centres[:, 1, None, None]
    inside = (abs(x) < RADIUS) & (abs(y) < RADIUS)
    if shape == "cross":
        inside &= (abs(x) < BAR_RADIUS) | (abs(y) < BAR_RADIUS)
    elif shape == "triangle":
        inside &= 2 * abs(x) < y + RADIUS

    frames = _black_frames(num_frames)
    frames[..., COLOURS.index(colour)] = np.where(inside, BRIGHTNESS, 0)
    return frames


def draw_video(rng: np.random.Generator) -> tuple[np.ndarray, list[Span], list[str]]:
    """Draw a video of several different events in random order, with pauses between them.

    Args:
        rng: The source of all its randomness.

    Returns:
        The frames, (num_frames, FRAME_SIZE, FRAME_SIZE, 3) uint8 RGB at `FPS`, which last a whole number of seconds;
        each event's span in seconds; and each event's sentence.
    """
    scenes = []
    spans = []
    sentences = []
    end_frame = 0
    num_events = rng.integers(*NUM_EVENTS_RANGE)
    for index in rng.choice(len(EVENTS), num_events, replace=False):
        colour, shape, direction = EVENTS[index]
        pause_frames = int(rng.integers(*PAUSE_FRAMES_RANGE))
        event_frames = int(rng.integers(*EVENT_FRAMES_RANGE))
        scenes.append(_black_frames(pause_frames))
        scenes.append(_draw_event(colour, shape, direction, event_frames, rng))
        start_frame = end_frame + pause_frames
        end_frame = start_frame + event_frames
        spans.append((start_frame / FPS, end_frame / FPS))
        sentences.append(f"the {colour} {shape} moves {direction}")
    frames_to_whole_second = -end_frame % FPS
    scenes.append(_black_frames(frames_to_whole_second))
    return np.concatenate(scenes), spans, sentences


def write_demo(root: Path, videos: Mapping[str, int], seed: int = 0) -> None:
    """Write a data set of video files, with annotations in the format of ActivityNet Captions.

    Args:
        root: The folder to write `videos/` and each split's JSON file in.
        videos: How many videos each split has, by its name.
        seed: The same seed gives the same data set.
    """
    rng = np.random.default_rng(seed)
    for split, num_videos in videos.items():
        entries = {}
        for number in range(num_videos):
            video = f"{split}{number:03}"
            frames, spans, sentences = draw_video(rng)
            entries[video] = {"duration": len(frames) / FPS, "timestamps": spans, "sentences": sentences}
            enlarged = frames.repeat(ZOOM, axis=1).repeat(ZOOM, axis=2)
            write_video(root / "videos" / f"{video}.mp4", enlarged, Fraction(FPS))
        write_text(root / f"{split}.json", json.dumps(entries))
