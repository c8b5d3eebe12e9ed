import os

import av
import numpy as np
import pytest
from recordings import RATE, numbers_at, record, spoil
from videos import FRAMES, write

from feature_extraction.containers import open_video
from feature_extraction.errors import VideoError
from feature_extraction.video import VideoFile
from feature_extraction.writing import browser_media_type, cut


@pytest.mark.parametrize(
    "name, codec, height",
    [
        ("v.mp4", "libx264", 32),
        ("threads.mp4", "libx264", 496),
        ("v.mkv", "libx265", 32),
        ("v.avi", "libx264", 32),
        ("v.avi", "mpeg4", 32),
    ],
)
def test_a_bad_packet_costs_only_the_frames_near_it(tmp_path, name, codec, height):
    video = VideoFile(spoil(record(tmp_path / name, range(75), codec, height=height), [30]))
    assert video.duration == 3
    seen = numbers_at(video, range(75))
    assert seen[:24] == list(range(24))
    assert seen[40:] == list(range(40, 75))
    assert browser_media_type(video.path) is None


def test_the_last_good_frame_stands_in(tmp_path):
    video = VideoFile(spoil(record(tmp_path / "v.mp4", gop=1), [20, 21, 49]))
    assert numbers_at(video, [19, 20, 21, 22, 49]) == [19, 19, 19, 22, 48]
    assert numbers_at(video, [21]) == [19]


def test_a_bad_packet_far_from_a_key_frame_does_not_refuse_hevc(tmp_path):
    video = VideoFile(spoil(record(tmp_path / "v.mp4", range(125), "libx265", gop=250), [1]))
    assert len(numbers_at(video, range(125))) == 125


@pytest.mark.parametrize("name", ["v.mp4", "v.avi"])
@pytest.mark.parametrize("lost", [range(36, 108), range(72, 150)], ids=["middle", "end"])
def test_a_long_stretch_that_does_not_decode_is_refused(tmp_path, name, lost):
    video = VideoFile(spoil(record(tmp_path / name, range(150)), lost))
    with pytest.raises(VideoError, match=f"{name}: the video is damaged; nothing decodes from"):
        numbers_at(video, [0, 90])
    with pytest.raises(VideoError, match=name):
        cut(video.path, tmp_path / "cut.mp4")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name, codec", [("v.mkv", "libx264"), ("v.ts", "libx264"), ("v.vob", "mpeg2video")])
def test_a_hole_is_not_taken_for_a_pause(tmp_path, name, codec):
    noise = np.random.default_rng(0).integers(0, 256, (150, 48, 48, 3), np.uint8)
    content = bytearray(write(tmp_path / name, noise, codec, rate=RATE).read_bytes())
    quarter = len(content) // 4
    content[quarter : 3 * quarter] = bytes(2 * quarter)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(VideoError, match=f"{name}: the video is damaged; nothing decodes from"):
        VideoFile(tmp_path / name)


def test_padding_is_not_taken_for_a_hole(tmp_path):
    video = VideoFile(record(tmp_path / "v.ts", [*range(10), *range(90, 100)], muxrate="500000"))
    assert video.duration == pytest.approx(4)


@pytest.mark.parametrize("name, options", [("v.mp4", {"movflags": "frag_keyframe+empty_moov"}), ("v.flv", {})])
def test_a_recording_that_is_being_written_plays_as_far_as_it_goes(tmp_path, name, options):
    content = record(tmp_path / name, range(150), gop=75, **options).read_bytes()
    with av.open(str(tmp_path / name)) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    # Inside a packet, and inside what comes before the second key frame.
    for packets, size in ((90, starts[90] + 20), (75, starts[75] - 30)):
        (tmp_path / name).write_bytes(content[:size])
        video = VideoFile(tmp_path / name)
        assert video.duration - video.times[0] == pytest.approx(packets / RATE, abs=0.2)
        assert numbers_at(video, range(packets + 5))[: packets - 5] == list(range(packets - 5))


def test_fragments_that_end_before_their_index_says_are_refused(tmp_path):
    content = record(tmp_path / "v.mp4", range(150), movflags="frag_keyframe+empty_moov+global_sidx").read_bytes()
    (tmp_path / "v.mp4").write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(VideoError, match="cut short"):
        VideoFile(tmp_path / "v.mp4")


@pytest.mark.parametrize(
    "name, message", [("absent.mp4", "no such file"), (".", "not a file"), ("x" * 300, "too long")]
)
def test_a_file_that_cannot_be_opened_is_a_fault_of_that_video(tmp_path, name, message):
    with pytest.raises(VideoError, match=message), open_video(tmp_path / name):
        pass


def test_a_name_that_is_not_utf8_decodes_and_cuts(tmp_path):
    source = write(tmp_path / "v.mp4", FRAMES[:8], sound=True).rename(tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    target = tmp_path / os.fsdecode(b"d\xe9j\xe0") / source.name
    cut(source, target, 0, 1)
    assert VideoFile(target).duration == 1
    source.write_bytes(b"no video")
    with pytest.raises(VideoError, match="not a video"):
        VideoFile(source)
