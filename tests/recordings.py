"""Recordings whose frames show their own number, and whose sound beeps at a known second."""

import re
from fractions import Fraction

import av
import numpy as np

RATE = 25
BITS = 10
BEEP_SECOND = 1.0
OPTIONS = {
    "libx264": {"preset": "veryfast"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
}


def numbered(number, height=32):
    """Black and white stripes that spell the number."""
    stripes = ((number >> np.arange(BITS)) & 1).astype(np.uint8) * 255
    return np.tile(stripes.repeat(16)[None, :, None], (height, 1, 3))


def number_on(frame):
    return int((frame.rgb((BITS * 4, 4))[2, 2::4, 1] > 127) @ (1 << np.arange(BITS)))


def numbers_at(video, slots):
    """The numbers on screen in the middle of these 25ths of a second, counted from the first frame."""
    return [number_on(frame) for frame in video.frames(video.times[0] + (np.array(slots) + 0.5) / RATE)]


def record(path, numbers=range(50), codec="libx264", clock=0, sound=None, gop=12, height=32, slots=None, **options):
    """Frame n is shown at `clock` + n / 25 s, unless `slots` replaces n. `sound` is a codec, rate and layout."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, RATE, options=OPTIONS.get(codec, {}))
        stream.width = BITS * 16
        stream.height = height
        stream.pix_fmt = "rgb8" if codec == "gif" else "yuv420p"
        stream.codec_context.gop_size = gop
        if codec in ("mpeg4", "mpeg2video"):
            stream.codec_context.max_b_frames = 2
        track = container.add_stream(sound[0], sound[1], layout=sound[2]) if sound else None
        for number, slot in zip(numbers, slots or numbers):
            frame = av.VideoFrame.from_ndarray(numbered(number, height), format="rgb24")
            frame.pts = clock * RATE + slot
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track:
            add_beep(container, track, clock, (numbers[-1] + 1) / RATE)
    return path


def add_beep(container, track, clock, seconds):
    times = np.arange(round(seconds * track.rate)) / track.rate
    wave = np.sin(times * 3000) * ((times >= BEEP_SECOND) & (times < BEEP_SECOND + 0.5)) / 2
    frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), format="fltp", layout="mono")
    frame.sample_rate = track.rate
    frame.time_base = Fraction(1, track.rate)
    frame.pts = clock * track.rate
    container.mux(track.encode(frame))
    container.mux(track.encode())


def beeps(path):
    """The (start, end) seconds of each beep, and the length of the sound."""
    with av.open(str(path)) as container:
        wave = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    loud = np.abs(wave[: len(wave) // 240 * 240]).reshape(-1, 240).max(axis=1) > 0.1
    edges = np.flatnonzero(np.diff(loud, prepend=False, append=False)) * 240 / 48_000
    return edges.reshape(-1, 2), len(wave) / 48_000


def join(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def spoil(path, packets, kind="video"):
    """Overwrite the data of the packets with these numbers."""
    content = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        stored = [(packet.pos, bytes(packet)) for packet in container.demux(**{kind: 0}) if packet.size]
    for position, data in (stored[number] for number in packets):
        start = content.index(data, position)
        content[start : start + len(data)] = b"\xff" * len(data)
    path.write_bytes(content)
    return path


def record_fields(path, count, stamp_both):
    """Interlaced H.264 with each field coded apart, which x264 cannot write. Frame n has luma 20 + 4n."""
    frames = [[_field(number, is_bottom) for is_bottom in (False, True)] for number in range(count)]
    raw = path.with_suffix(".h264")
    raw.write_bytes(b"".join(top + bottom for top, bottom in frames))
    with av.open(str(raw)) as source, av.open(str(path), "w", format="mpegts") as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        for number, fields in enumerate(frames):
            for half, data in enumerate(fields if stamp_both else [b"".join(fields)]):
                packet = av.Packet(data)
                packet.stream = stream
                packet.time_base = Fraction(1, 2 * RATE)
                packet.pts = packet.dts = 2 * number + half
                container.mux(packet)
    return path


def _field(number, is_bottom):
    """A field of two uncompressed macroblocks. Every tenth frame is a key frame, and odd frames are no references."""
    place = number % 10
    is_idr = place == 0 and not is_bottom
    is_reference = place % 2 == 0
    # First macroblock, intra slice, parameter set, frame number, and which field.
    bits = _golomb(0, 7, 0) + f"{(place + 1) // 2:04b}1{is_bottom:b}"
    if is_idr:
        bits += _golomb(number // 10) + "00"
    elif is_reference:
        bits += "0"
    bits += _golomb(0)
    for _ in range(2):
        bits += _golomb(25)
        bits += "0" * (-len(bits) % 8) + f"{20 + 4 * number:08b}" * 256 + f"{128:08b}" * 128
    headers = _unit(0x09, "000")
    if is_idr:
        # Main profile, 32 by 32 pixels, with fields, at 50 of them a second.
        sequence = f"{77:08b}{0:08b}{30:08b}" + _golomb(0, 0, 2, 2) + "0" + _golomb(1, 0) + "0010"
        timing = f"100001{1:032b}{2 * RATE:032b}10000"
        headers += _unit(0x67, sequence + timing) + _unit(0x68, "1100111000111000")
    return headers + _unit(0x65 if is_idr else 0x61 if is_reference else 0x01, bits)


def _golomb(*values):
    return "".join(f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1) for value in values)


def _unit(header, bits):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    escaped = re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\x00\x00\x03", int(bits, 2).to_bytes(len(bits) // 8))
    return b"\x00\x00\x00\x01" + bytes([header]) + escaped
