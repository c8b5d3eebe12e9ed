import av
import numpy as np
import pytest
from videos import COPIES, DURATION, FRAMES, SENTENCES, SPANS, add_tone, write

from feature_extraction.errors import InputError, VideoError
from feature_extraction.video import VideoFile
from feature_extraction.writing import browser_media_type, cut
from nlvl import Localizer


@pytest.fixture(scope="module")
def localizer(demo):
    return Localizer.load(demo[0] / "run")


@pytest.fixture(scope="module")
def plain(localizer, film):
    return [localizer.locate(localizer.encode(film), sentence, threshold=0)[0] for sentence in SENTENCES]


def pixels(video, times):
    return np.stack([frame.rgb((80, 80)) for frame in video.frames(np.array(times))]).astype(int)


def test_the_plain_file_is_answered_well(plain):
    assert np.median(np.abs(np.array(plain)[:, :2] - SPANS)) < 0.5


@pytest.mark.parametrize("name", COPIES)
def test_any_copy_gives_the_same_frames_and_moments(localizer, plain, tmp_path, name):
    video = VideoFile(COPIES[name](tmp_path / name))
    assert video.duration == pytest.approx(DURATION, abs=0.26)
    times = np.arange(len(FRAMES)) / 4 + 0.125
    every = pixels(video, times)
    assert np.abs(every - FRAMES).mean(axis=(1, 2, 3)).max() < 1.5
    chosen = [0, 11, 12, 13, len(FRAMES) - 20, len(FRAMES) - 1]
    assert (pixels(video, times[chosen]) == every[chosen]).all()
    encoded = localizer.encode(video.path)
    found = np.array([localizer.locate(encoded, sentence, threshold=0)[0] for sentence in SENTENCES])
    # Lossy compression may tip a boundary into the next row.
    np.testing.assert_allclose(found[:, :2], np.array(plain)[:, :2], atol=1)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_seeking_gives_the_frames_that_playing_does(tmp_path, suffix):
    video = VideoFile(write(tmp_path / f"long{suffix}", np.tile(FRAMES, (6, 1, 1, 1)), rate=25))
    with av.open(str(video.path)) as container:
        played = np.stack([frame.to_ndarray(format="gray") for frame in container.decode(video=0)])
    for seed in range(4):
        chosen = np.sort(np.random.default_rng(seed).choice(len(played), 5))
        sought = [frame.picture.to_ndarray(format="gray") for frame in video.frames(chosen / 25 + 0.01)]
        assert (np.stack(sought) == played[chosen]).all()


def test_joined_recordings_play_on(tmp_path):
    part = write(tmp_path / "part.ts").read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    video = VideoFile(tmp_path / "joined.ts")
    assert video.duration == pytest.approx(2 * DURATION)
    assert np.abs(pixels(video, [DURATION + 5.1]) - FRAMES[20]).mean() < 1.5


def test_a_joined_recording_under_another_stream_id_is_not_passed_over(tmp_path):
    first = write(tmp_path / "first.ts").read_bytes()
    second = write(tmp_path / "second.ts", mpegts_start_pid="768").read_bytes()
    (tmp_path / "joined.ts").write_bytes(first + second)
    with pytest.raises(InputError, match="goes on with a recording from another source"):
        VideoFile(tmp_path / "joined.ts")


@pytest.mark.parametrize(
    "frames", [FRAMES[20:21], FRAMES[20:22].repeat(27, axis=1).repeat(48, axis=2)], ids=["one", "4K"]
)
def test_the_smallest_and_largest_stay_within_their_duration(localizer, tmp_path, frames):
    video = localizer.encode(write(tmp_path / "v.mp4", frames))
    assert video.duration == len(frames) / 4
    assert all(0 <= start < end <= video.duration for start, end, _ in localizer.answer(video, SENTENCES[0]).moments)


def sound_only(path):
    with av.open(str(path), "w") as container:
        add_tone(container, container.add_stream("aac", 16_000, layout="mono"), 1)


def halved(path, **options):
    content = write(path, **options).read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3])


FAULTS = {
    "sound.mp4": (sound_only, "only sound"),
    "no index.mp4": (halved, "cut short"),
    "half.mp4": (lambda path: halved(path, movflags="faststart"), "cut short"),
    "half.mkv": (halved, "cut short"),
    "half.avi": (lambda path: halved(path, codec="mpeg4"), "cut short"),
    "empty.mp4": (lambda path: path.touch(), "not a video"),
    "notes.txt": (lambda path: path.write_text("some notes\n" * 500), "not a video"),
    "playlist.mp4": (
        lambda path: path.write_text(f"ffconcat version 1.0\nfile {write(path.with_name('a.mp4')).name}\n"),
        "not a video",
    ),
    "absent.mp4": (lambda path: None, "no such file"),
    "days.mkv": (lambda path: write(path, FRAMES[:2], times=[0, 49 * 3600]), "over the limit of 48"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_what_is_no_video_is_named(tmp_path, name):
    make, message = FAULTS[name]
    make(tmp_path / name)
    with pytest.raises(VideoError, match=f"{name}: .*{message}"):
        VideoFile(tmp_path / name)


@pytest.mark.parametrize("name", ["sound.mp4", "turned.mp4", "late.ts", "odd.mkv"])
def test_a_cut_is_exact_upright_and_playable(tmp_path, name):
    cut(COPIES[name](tmp_path / name), tmp_path / "cut.mp4", 5.0, 8.0)
    piece = VideoFile(tmp_path / "cut.mp4")
    assert piece.duration == pytest.approx(3, abs=0.05)
    assert np.abs(pixels(piece, [0.1, 2.9]) - FRAMES[[20, 31]]).mean() < 1.5
    assert browser_media_type(piece.path) == "video/mp4"
    with av.open(str(piece.path)) as container:
        seconds = [float(track.duration * track.time_base) for track in container.streams.audio]
    assert seconds == pytest.approx([3] * (name == "sound.mp4"), abs=0.15)
    with pytest.raises(InputError, match="exists already"):
        cut(tmp_path / name, piece.path)
