"""Video files of every kind, generated from the demo's shapes."""

from fractions import Fraction

import av
import numpy as np

from nlvl.data.moving_shapes import FPS, draw_video

FRAMES, SPANS, SENTENCES = draw_video(np.random.default_rng(7))
FRAMES = FRAMES.repeat(2, axis=1).repeat(2, axis=2)
DURATION = len(FRAMES) / FPS


def write(path, frames=FRAMES, codec="libx264", times=None, rate=FPS, rotation=0, sound=False, aspect=1, **options):
    """`times` are in seconds. Other options go to the container."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unit = Fraction(1, rate) if times is None else Fraction(1, 1000)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.time_base, stream.codec_context.gop_size = unit, 12
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.pix_fmt = "yuv444p" if stream.width % 2 else "yuv420p"
        stream.options = (
            {"preset": "veryfast", "crf": "12"} if codec == "libx264" else {"b": "1M", "deadline": "realtime"}
        )
        if rotation:
            stream.set_display_rotation(rotation)
        track = container.add_stream("aac", 16_000, layout="mono") if sound else None
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = number if times is None else round(times[number] * 1000), unit
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track:
            add_tone(container, track, len(frames) / rate)
    return path


def add_tone(container, track, seconds):
    tone = np.sin(np.arange(int(seconds * 16_000), dtype=np.float32) / 5)[None] / 2
    frame = av.AudioFrame.from_ndarray(tone, format="fltp", layout="mono")
    frame.sample_rate, frame.pts = 16_000, 0
    container.mux(track.encode(frame))
    container.mux(track.encode())


def variable_rate(path):
    """Still frames are left out, and the frames of the first half are shown twice."""
    kept = [
        n
        for n in range(len(FRAMES))
        if n in (0, len(FRAMES) - 1, len(FRAMES) - 2) or (FRAMES[n] != FRAMES[n - 1]).any()
    ]
    shown = [(n, n / FPS + extra) for n in kept for extra in ((0, 0.1) if n < len(FRAMES) / 2 else (0,))]
    return write(path, [FRAMES[n] for n, _ in shown], times=[time for _, time in shown])


def late(path):
    return write(path, times=100 + np.arange(len(FRAMES)) / FPS)


# Each of these shows the same as the plain file.
COPIES = {
    "variable.mp4": variable_rate,
    "variable.mkv": variable_rate,
    "turned.mp4": lambda path: write(path, np.rot90(FRAMES, -1, axes=(1, 2)), rotation=90),
    "turned back.mov": lambda path: write(path, np.rot90(FRAMES, 1, axes=(1, 2)), rotation=-90),
    "upside down.mp4": lambda path: write(path, FRAMES[:, ::-1, ::-1], rotation=180),
    "live.mkv": lambda path: write(path, live="1"),
    "vp9.webm": lambda path: write(path, codec="libvpx-vp9"),
    "late.ts": late,
    "late.mkv": late,
    "mpeg4.avi": lambda path: write(path, codec="mpeg4"),
    "h264.avi": write,
    "sound.mp4": lambda path: write(path, sound=True),
    "odd.mkv": lambda path: write(path, np.pad(FRAMES, ((0, 0), (0, 1), (0, 1), (0, 0)))),
    "anamorphic.mp4": lambda path: write(path, FRAMES[:, :, ::2], aspect=2),
    "my v1.2: 100%d 動画 ñ.MP4": write,
}
