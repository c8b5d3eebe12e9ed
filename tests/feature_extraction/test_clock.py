import av
import numpy as np
import pytest
from recordings import BEEP_SECOND, RATE, beeps, join, numbered, numbers_at, record, record_fields

from feature_extraction.video import VideoFile
from feature_extraction.writing import browser_media_type, cut

KINDS = {".ts": ("libx264", ("aac", 48_000, "mono")), ".vob": ("mpeg2video", ("mp2", 48_000, "mono"))}
# The second at which each of the joined recordings starts its clock. MPEG clocks wrap at 95,443.7 s.
CLOCKS = {
    "forward": (1, 3000),
    "backward": (3000, 1),
    "again": (1, 1, 1),
    "wrap": (95_443, 500),
    "across FFmpeg's wrap": (62, 1),
}


@pytest.mark.parametrize("suffix", KINDS)
@pytest.mark.parametrize("name", CLOCKS)
def test_a_clock_that_jumps_plays_on_with_its_sound(tmp_path, suffix, name):
    codec, sound = KINDS[suffix]
    parts = [record(tmp_path / f"{clock}{suffix}", codec=codec, clock=clock, sound=sound) for clock in CLOCKS[name]]
    video = VideoFile(join(tmp_path / f"joined{suffix}", *parts))
    assert video.duration == 2 * len(parts)
    assert numbers_at(video, range(50 * len(parts))) == list(range(50)) * len(parts)
    assert numbers_at(video, [7, 93]) == [7, 43]
    cut(video.path, tmp_path / "cut.mp4", 0.6, 3.8)
    heard, _ = beeps(tmp_path / "cut.mp4")
    assert heard[:, 0] == pytest.approx([BEEP_SECOND - 0.6, BEEP_SECOND + 1.4], abs=0.045)


@pytest.mark.parametrize("at", [24, 29, 30, 31])
def test_a_clock_may_jump_amid_reordered_frames(tmp_path, at):
    video = VideoFile(record(tmp_path / "v.ts", slots=[n + 9000 * (n >= at) for n in range(50)]))
    assert video.duration == 2
    assert numbers_at(video, range(50)) == list(range(50))


@pytest.mark.parametrize(
    "name, codec, pause, sound",
    [
        ("v.mp4", "libx264", 500, None),
        ("v.mkv", "libx264", 500, None),
        ("short.ts", "libx264", 100, None),
        ("with sound.ts", "libx264", 300, ("mp2", 16_000, "mono")),
        ("v.avi", "libx264", 75, None),
        ("v.avi", "mpeg4", 75, None),
        ("v.gif", "gif", 75, None),
    ],
)
def test_a_true_pause_stays(tmp_path, name, codec, pause, sound):
    numbers = [*range(20), *range(20 + pause, 40 + pause)]
    video = VideoFile(record(tmp_path / name, numbers, codec, sound=sound))
    assert video.duration - video.times[0] == pytest.approx((40 + pause) / RATE)
    assert numbers_at(video, range(40 + pause)) == [*range(20), *[19] * pause, *numbers[20:]]


@pytest.mark.parametrize("name, codec", [("v.h264", "libx264"), ("v.hevc", "libx265"), ("v.mpg", "libx264")])
def test_frames_without_stamps_are_counted(tmp_path, name, codec):
    video = VideoFile(record(tmp_path / name, codec=codec))
    assert video.duration == 2
    assert numbers_at(video, [0, 13, 14, 49]) == [0, 13, 14, 49]


@pytest.mark.parametrize("stamp_both", [True, False])
@pytest.mark.parametrize("suffix", [".mts", ".h264"])
def test_two_fields_are_one_frame(tmp_path, stamp_both, suffix):
    part = record_fields(tmp_path / "part.mts", 50, stamp_both).with_suffix(suffix)
    video = VideoFile(join(tmp_path / f"joined{suffix}", part, part))
    assert video.duration == 4
    assert len(video.times) == 100
    for chosen in (np.arange(100), np.array([3, 27, 50, 99])):
        lumas = [np.unique(frame.picture.to_ndarray()[:32]).tolist() for frame in video.frames((chosen + 0.7) / RATE)]
        assert lumas == [[20 + 4 * (number % 50)] for number in chosen]


def test_a_still_in_the_first_track_is_passed_over(tmp_path):
    with av.open(str(tmp_path / "v.mkv"), "w") as container:
        streams = [container.add_stream("libvpx", RATE, width=160, height=32) for _ in range(2)]
        for stream, numbers in zip(streams, ([999], range(50))):
            for number in numbers:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number), format="rgb24")))
            container.mux(stream.encode())
    video = VideoFile(tmp_path / "v.mkv")
    assert video.duration == 2
    assert numbers_at(video, [0, 30]) == [0, 30]
    assert browser_media_type(video.path) is None
