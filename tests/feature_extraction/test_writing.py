import resource
import struct

import av
import numpy as np
import pytest
from recordings import BEEP_SECOND, RATE, beeps, join, numbers_at, record, spoil
from videos import write

from feature_extraction.errors import InputError, VideoError
from feature_extraction.video import VideoFile
from feature_extraction.writing import browser_media_type, cut

GREEN = (29, 188, 59)
# The shares of red and blue in luma, by the number of the matrix.
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 5: (0.299, 0.114), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}
UNTAGGED = 2
FULL_RANGE = 2


def first_frame(path):
    return next(VideoFile(path).frames(np.zeros(1)))


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("x_sign, y_sign", [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_every_display_matrix_is_applied(tmp_path, swapped, x_sign, y_sign):
    stored = np.array([[0, 50, 100], [150, 200, 250]], np.uint8).repeat(16, axis=0).repeat(16, axis=1)
    content = bytearray(write(tmp_path / "v.mp4", [np.dstack([stored] * 3)] * 6).read_bytes())
    # The stored point (x, y) is shown at (a x + c y, b x + d y).
    a, b, c, d = (0, y_sign, x_sign, 0) if swapped else (x_sign, 0, 0, y_sign)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    (tmp_path / "v.mp4").write_bytes(content)
    shown = (stored.T if swapped else stored)[::y_sign, ::x_sign].astype(int)
    frame = first_frame(tmp_path / "v.mp4")
    assert frame.mirrored == (a * d - b * c < 0)
    assert np.abs(frame.rgb()[..., 1] - shown).mean() < 2
    assert browser_media_type(tmp_path / "v.mp4") == (None if frame.mirrored else "video/mp4")
    cut(tmp_path / "v.mp4", tmp_path / "cut.mp4")
    assert np.abs(first_frame(tmp_path / "cut.mp4").rgb()[..., 1] - shown).mean() < 2


def write_green(path, size, matrix, color_range, primaries):
    width, height = size
    red_weight, blue_weight = LUMA_WEIGHTS.get(matrix, LUMA_WEIGHTS[1 if height > 576 else 5])
    red, green, blue = np.array(GREEN) / 255
    luma = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
    chroma = np.array([(blue - luma) / (1 - blue_weight), (red - luma) / (1 - red_weight)]) / 2
    levels = (
        [luma * 255, *(chroma * 255 + 128)] if color_range == FULL_RANGE else [luma * 219 + 16, *(chroma * 224 + 128)]
    )
    frame = av.VideoFrame(width, height, "yuv420p")
    for plane, level in zip(frame.planes, levels):
        plane.update(bytes([round(level)]) * plane.buffer_size)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 5, {"preset": "ultrafast"}, width=width, height=height)
        stream.codec_context.colorspace = matrix
        stream.codec_context.color_range = color_range
        stream.codec_context.color_primaries = stream.codec_context.color_trc = primaries
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


def colour_in_a_player(path):
    picture = first_frame(path).picture
    red_weight, blue_weight = LUMA_WEIGHTS.get(picture.colorspace, LUMA_WEIGHTS[1 if picture.height > 576 else 5])
    luma, *chroma = (bytes(plane)[0] for plane in picture.planes)
    chroma = np.array(chroma) - 128.0
    if picture.color_range != FULL_RANGE:
        luma = (luma - 16) * 255 / 219
        chroma *= 255 / 224
    blue = luma + 2 * (1 - blue_weight) * chroma[0]
    red = luma + 2 * (1 - red_weight) * chroma[1]
    return red, (luma - red_weight * red - blue_weight * blue) / (1 - red_weight - blue_weight), blue


@pytest.mark.parametrize("matrix, primaries", [(1, 1), (5, 5), (6, 6), (9, 9), (UNTAGGED, UNTAGGED)])
@pytest.mark.parametrize("color_range", [1, FULL_RANGE])
def test_a_cut_keeps_its_colours_and_their_tags(tmp_path, matrix, primaries, color_range):
    source = write_green(tmp_path / "v.mp4", (64, 720), matrix, color_range, primaries)
    cut(source, tmp_path / "cut.mp4")
    cut(source, tmp_path / "small.mp4", longest_side=360)
    for path in (source, tmp_path / "cut.mp4", tmp_path / "small.mp4"):
        assert colour_in_a_player(path) == pytest.approx(GREEN, abs=2.5)
    picture = first_frame(tmp_path / "cut.mp4").picture
    assert (picture.colorspace, picture.color_primaries, picture.color_trc) == (matrix, primaries, primaries)


def test_a_cut_of_rgb_keeps_its_colours(tmp_path):
    with av.open(str(tmp_path / "v.mov"), "w") as container:
        stream = container.add_stream("png", 5, width=32, height=32, pix_fmt="rgb24")
        frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), GREEN, np.uint8), format="rgb24")
        container.mux([*stream.encode(frame), *stream.encode()])
    cut(tmp_path / "v.mov", tmp_path / "cut.mp4")
    assert colour_in_a_player(tmp_path / "cut.mp4") == pytest.approx(GREEN, abs=2.5)


def test_a_picture_that_changes_shape_is_not_squeezed(tmp_path):
    wide = write(tmp_path / "wide.ts", np.full((8, 32, 64, 3), 200, np.uint8))
    square = write(tmp_path / "square.ts", np.full((8, 64, 32, 3), 100, np.uint8), aspect=2)
    video = VideoFile(join(tmp_path / "v.ts", wide, square))
    assert [frame.size for frame in video.frames(np.array([1, 3]))] == [(64, 32), (64, 64)]
    cut(video.path, tmp_path / "cut.mp4")
    before, after = (frame.rgb()[16, :, 1] for frame in VideoFile(tmp_path / "cut.mp4").frames(np.array([1, 3])))
    assert before == pytest.approx([200] * 64, abs=4)
    assert after == pytest.approx([0] * 16 + [100] * 32 + [0] * 16, abs=4)


def test_a_cut_of_a_video_with_pauses_keeps_every_frame(tmp_path):
    cut(record(tmp_path / "v.mp4", [*range(20), *range(100, 120)]), tmp_path / "cut.mp4", 0, 0.8)
    assert numbers_at(VideoFile(tmp_path / "cut.mp4"), range(20)) == list(range(20))


@pytest.mark.parametrize("name", ["v.mkv", "v.mp4"])
def test_damaged_sound_becomes_silence(tmp_path, name):
    source = spoil(record(tmp_path / name, sound=("aac", 48_000, "mono")), [5, *range(10, 30), *range(80, 94)], "audio")
    assert browser_media_type(source) is None
    cut(source, tmp_path / "cut.mp4")
    heard, length = beeps(tmp_path / "cut.mp4")
    assert heard - VideoFile(source).times[0] == pytest.approx(np.array([[BEEP_SECOND, BEEP_SECOND + 0.5]]), abs=0.02)
    assert length == pytest.approx(2, abs=0.07)


@pytest.mark.parametrize("first", [("aac", 44_100, "mono"), ("aac", 48_000, "stereo")])
def test_sound_may_change_its_rate_and_channels(tmp_path, first):
    sounds = [first, ("aac", 22_050, "stereo"), ("aac", 48_000, "5.1")]
    parts = [record(tmp_path / f"{number}.ts", clock=1, sound=sound) for number, sound in enumerate(sounds)]
    cut(join(tmp_path / "v.ts", *parts), tmp_path / "cut.mp4")
    heard, length = beeps(tmp_path / "cut.mp4")
    assert heard == pytest.approx(BEEP_SECOND + np.array([[0, 0.5], [2, 2.5], [4, 4.5]]), abs=0.05)
    assert length == pytest.approx(6, abs=1 / RATE)


def test_a_target_that_cannot_be_written_is_not_blamed_on_the_source(tmp_path):
    source = record(tmp_path / "v.mp4", sound=("aac", 16_000, "mono"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises((InputError, OSError), match=r"cut\.mp4") as caught:
            cut(source, tmp_path / "cut.mp4")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not isinstance(caught.value, VideoError)
    assert list(tmp_path.iterdir()) == [source]
