"""Videos with generated speech, other sounds, or subtitle tracks."""

import io
import os
import shutil
import struct
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition

RATE = 22_050


def say(text, voice="en-us"):
    """Speech at RATE, without the silence around it. Without espeak-ng the test is skipped, or in CI fails."""
    if not shutil.which("espeak-ng"):
        reason = "needs espeak-ng, which .ci/run installs"
        if "CI" in os.environ:
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    command = ["espeak-ng", "-v", voice, "-s", "150", "--stdout", text]
    with av.open(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)) as wave:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in wave.decode(audio=0)]) / 2**15
    return np.trim_zeros(samples)


def silence(seconds):
    return np.zeros(round(seconds * RATE))


def melody(seconds):
    """Plucked chords, four a second."""
    time = np.arange(RATE // 4) / RATE
    pitches = 220 * 2 ** (np.random.default_rng(0).choice([0, 2, 4, 7, 9, 12], int(4 * seconds)) / 12)
    notes = [sum(np.sin(2 * np.pi * pitch * ratio * time) for ratio in (1, 1.5, 2)) for pitch in pitches]
    return np.concatenate([note * np.exp(-8 * time) for note in notes]) / 6


def write_with(path, sound=None, tracks=(), seconds=8, clock_start=0):
    """Each track is a dict of a `codec`, `cues` as (start, end, text), and perhaps a `language` and a `disposition`."""
    if sound is not None:
        seconds = int(len(sound) / RATE) + 1
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("libvpx-vp9" if path.suffix == ".webm" else "libx264", 1, width=32, height=32)
        sound_track = None if sound is None else container.add_stream("aac", RATE, layout="mono")
        subtitle_streams = [_add_subtitle_stream(container, track) for track in tracks]
        for second in range(seconds):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 4 * second % 256, np.uint8), format="rgb24")
            frame.pts = clock_start + second
            container.mux(pictures.encode(frame))
        container.mux(pictures.encode())
        if sound_track:
            frame = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), format="fltp", layout="mono")
            frame.sample_rate = RATE
            frame.pts = clock_start * RATE
            container.mux([*sound_track.encode(frame), *sound_track.encode()])
        for stream, track in zip(subtitle_streams, tracks):
            for start, end, text in track["cues"]:
                container.mux(_subtitle_packet(stream, track["codec"], clock_start + start, end - start, text))
    return path


def _add_subtitle_stream(container, track):
    stream = container.add_mux_stream(track["codec"])
    stream.time_base = Fraction(1, 1000)
    stream.metadata["language"] = track.get("language", "und")
    if "disposition" in track:
        stream.disposition = Disposition[track["disposition"]].value
    return stream


def _subtitle_packet(stream, codec, start, duration, text):
    content = text if isinstance(text, bytes) else text.encode()
    if codec == "mov_text":
        content = struct.pack(">H", len(content)) + content
    if codec == "ass":
        content = b"0,0,Default,,0,0,0,," + content
    packet = av.Packet(content)
    packet.stream = stream
    packet.time_base = Fraction(1, 1000)
    packet.pts = packet.dts = round(1000 * start)
    packet.duration = round(1000 * duration)
    return packet
