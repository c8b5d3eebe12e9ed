"""A video is its content, and a name only points to it."""

import os
import shutil
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from videos import FRAMES, SENTENCES, write

from feature_extraction import locations
from feature_extraction.encoders import build_encoder
from feature_extraction.encoders.motion import MotionEncoder
from feature_extraction.errors import InputError
from feature_extraction.extraction import extract
from feature_extraction.features import Features
from feature_extraction.folders import find_videos, scan_folder
from feature_extraction.shards import SHARD_PATTERN
from feature_extraction.store import Provenance, Store, prune, write_shard

MOTION = build_encoder("motion")


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    """By n, the bytes of a video that lasts n seconds and so has n clips."""
    folder = tmp_path_factory.mktemp("contents")
    return {n: write(folder / f"{n}.mp4", FRAMES[: 4 * n, ::2, ::2]).read_bytes() for n in range(1, 9)}


@pytest.fixture
def put(contents, tmp_path):
    def put(name, seconds):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents[seconds])
        return path

    return put


@pytest.fixture
def sync(tmp_path):
    return lambda *names: extract(find_videos([tmp_path / name for name in names]), tmp_path / "store", MOTION)


def held(store):
    """The store's names, each with the clips that it leads to."""
    features = Features(store)
    return {name: len(features.read(name)) for name in features.streams[0].names()}


def test_a_namesake_on_another_card_never_replaces_a_video(put, sync, tmp_path):
    put("card1/C1.mp4", 1)
    sync("card1")
    shutil.rmtree(tmp_path / "card1")
    put("card2/C1.mp4", 2)
    assert sync("card2").encoded == ["C1.mp4"]
    assert held(tmp_path / "store") == {"card1/C1.mp4": 1, "card2/C1.mp4": 2}
    with pytest.raises(InputError, match=r"could be card1/C1\.mp4, card2/C1\.mp4"):
        Features(tmp_path / "store").read("C1.mp4")


def test_two_cards_that_were_mounted_at_one_path_are_both_kept(put, sync, tmp_path):
    put("card/C1.mp4", 1)
    sync("card")
    (tmp_path / "card").rename(tmp_path / "in a drawer")
    put("card/C1.mp4", 2)
    for _ in range(2):
        sync("card")
        assert prune(tmp_path / "store") == 0
        assert sorted(held(tmp_path / "store").values()) == [1, 2]
    assert len(Features(tmp_path / "store", within=tmp_path / "card").read("C1")) == 2


def test_a_drive_is_known_by_its_serial_number_where_the_system_lists_it(tmp_path):
    class Volumes:
        def __init__(self, name):
            self.name = name
            self.st_rdev = tmp_path.stat().st_dev

        is_dir = stat = lambda self: self
        iterdir = lambda self: [self]  # noqa: E731

    stamps = set()
    for serial in ("12AB-34CD", "56EF-7890"):
        with patch.object(locations, "VOLUMES", Volumes(serial)):
            stamps.add(locations.stamp_of(tmp_path))
    assert len(stamps) == 2


def test_extractions_at_once_of_folders_with_equal_names_keep_every_video(put, sync, tmp_path):
    for number in range(8):
        put(f"card{number // 4}/clips/C{number % 4}.mp4", number + 1)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(sync, ["card0/clips", "card1/clips"]))
    assert held(tmp_path / "store") == {f"card{n // 4}/clips/C{n % 4}.mp4": n + 1 for n in range(8)}


def test_an_id_must_agree_with_the_folders_of_its_video(put, sync, tmp_path):
    put("day1/c.mp4", 1)
    put(unicodedata.normalize("NFD", "day1/café.MOV"), 2)
    sync("day1")
    features = Features(tmp_path / "store")
    for name in ("c", "C.MP4", "day1/c.mp4", ".\\day1\\c", str(tmp_path / "day1/c.mp4")):
        assert len(features.read(name)) == 1
    assert len(features.read("café")) == len(features.read("day1/café.mov")) == 2
    with pytest.raises(InputError, match=r"no features for video day2/c\.mp4, only for .*day1/c\.mp4"):
        features.read("day2/c.mp4")


def test_released_features_match_in_any_unicode_form_but_in_one_letter_case(tmp_path):
    np.save(tmp_path / unicodedata.normalize("NFD", "café.npy"), np.ones((3, 2)))
    assert "café.mp4" in Features(tmp_path)
    assert "Café" not in Features(tmp_path)


def test_results_follow_renames_deletions_and_replacements(nlvl, demo, film, tmp_path):
    folder = tmp_path / "videos"
    store = tmp_path / "store"
    write(folder / "other.mp4", FRAMES[-8:])
    shutil.copy(film, folder / "a.mp4")

    def update(*options):
        return nlvl("extract", folder, "--out", store, "--encoder", "motion", "--json", *options).json

    def locate(*options):
        return nlvl("locate", store, SENTENCES[0], "--model", demo[0] / "run", "--top-k", 5, "--json", *options)

    def hits():
        return [(hit["video"], hit["offline"], hit["copies"]) for hit in locate().json[0]["moments"]]

    update()
    (folder / "a.mp4").rename(folder / "b.mp4")
    shutil.copy(film, folder / "c.mp4")
    assert update()["encoded"] == []
    assert hits() == [("b.mp4", False, ["c.mp4"])]

    (folder / "c.mp4").unlink()
    write(folder / "b.mp4", FRAMES[-12:])
    refused = locate("--cut", tmp_path / "cut.mp4")
    assert (refused.code, refused.json[0]["moments"][0]["offline"]) == (1, True)
    assert "has changed since it was indexed" in refused.err
    assert not list(tmp_path.glob("cut*"))
    assert update()["gone"] == ["b.mp4", "c.mp4"]
    assert hits() == []

    shutil.copy(film, folder / "back.mp4")
    assert update()["encoded"] == []
    folder.rename(tmp_path / "unplugged")
    assert nlvl("extract", "--out", store, "--prune", "--json").json["erased"] == 0
    assert hits() == [("back.mp4", True, [])]
    assert "(offline)" in nlvl("locate", store, SENTENCES[0], "--model", demo[0] / "run").out
    assert nlvl("extract", "--out", store, "--forget", folder / "back.mp4", "--prune", "--json").json["erased"] == 1
    assert len(list(store.glob(SHARD_PATTERN))) == 2


def test_a_linked_drive_goes_offline_and_a_deleted_subfolder_goes(put, sync, tmp_path):
    for seconds, name in enumerate(("library/own.mp4", "library/old/x.mp4", "drive/far.mp4"), 1):
        put(name, seconds)
    (tmp_path / "library/linked").symlink_to(tmp_path / "drive")
    sync("library")
    sync("library/old")
    (tmp_path / "drive").rename(tmp_path / "in a drawer")
    shutil.rmtree(tmp_path / "library/old")
    assert sync("library").gone == ["old/x.mp4"]
    assert held(tmp_path / "store") == {"linked/far.mp4": 3, "own.mp4": 1}
    (tmp_path / "in a drawer").rename(tmp_path / "drive")
    (tmp_path / "library/linked").unlink()
    assert sync("library").gone == ["linked/far.mp4"]


def test_a_renamed_folder_and_a_store_that_moved_with_its_videos_are_followed(put, sync, tmp_path):
    put("set/videos/a.mp4", 1)
    put("set/videos/b.mp4", 2)
    extract(find_videos([tmp_path / "set/videos"]), tmp_path / "set/store", MOTION)
    moved = Path(shutil.copytree(tmp_path / "set", tmp_path / "moved"))
    shutil.rmtree(tmp_path / "set")
    assert Features(moved / "store").file("a") == moved / "videos/a.mp4"
    extract(find_videos([moved / "videos"]), moved / "store", MOTION)
    (moved / "videos").rename(moved / "films")
    (moved / "films/b.mp4").unlink()
    extract(find_videos([moved / "films"]), moved / "store", MOTION)
    assert held(moved / "store") == {"a.mp4": 1}


def test_one_file_of_a_renamed_folder_leads_to_the_others(put, sync, tmp_path):
    put("videos/a.mp4", 1)
    put("videos/b.mp4", 2)
    sync("videos")
    (tmp_path / "videos").rename(tmp_path / "films")
    assert sync("films/a.mp4").gone == []
    assert Features(tmp_path / "store").file("b") == tmp_path / "films/b.mp4"


def test_pruning_a_shard_of_several_videos_keeps_the_others(tmp_path):
    made = Provenance("mine", 1.0)
    write_shard(tmp_path, made, [("a", np.ones((1, 2)), 1.0), ("b", np.ones((2, 2)), 2.0)])
    write_shard(tmp_path, made, [("a", np.ones((3, 2)), 3.0)])
    assert prune(tmp_path) == 1
    assert held(tmp_path) == {"a": 3, "b": 2}
    assert len(list(tmp_path.glob(SHARD_PATTERN))) == 2


def test_a_scan_follows_links_once_and_says_what_it_passes_over(nlvl, put, tmp_path):
    for name in ("videos/a.GIF", "videos/sub/b.vob", "videos/c.h264", "videos/d.braw", "far/e.mp4", "beside/f.mp4"):
        put(name, 1)
    links = {"linked": "far", "again": "videos/sub", "sub/loop": "videos", "up": ".", "lost": "nowhere"}
    for link, target in links.items():
        (tmp_path / "videos" / link).symlink_to(tmp_path / target)
    assert list(scan_folder(tmp_path / "videos").files) == ["a.GIF", "c.h264", "linked/e.mp4", "sub/b.vob"]
    said = nlvl("extract", tmp_path / "videos", "--out", tmp_path / "store", "--encoder", "motion").err
    assert "1 .braw" in said
    assert str(tmp_path / "videos/lost") in said


FOLDERS = st.sampled_from(["one", "two"])
FILES = st.tuples(FOLDERS, st.sampled_from(["a.mp4", "b.mp4", "sub/a.mp4"]))
STEPS = st.one_of(
    st.tuples(st.just("write"), FILES, st.integers(1, 4)),
    st.tuples(st.sampled_from(["copy", "move"]), FILES, FILES),
    st.tuples(st.just("delete"), FILES, st.none()),
    st.tuples(st.sampled_from(["extract", "extract", "replug", "prune"]), FOLDERS, st.none()),
)


class World:
    """Two drives, and beside them what a store should know: each file's seconds, as last seen."""

    def __init__(self, root, contents):
        self.root = root
        self.contents = contents
        self.files = {}
        self.seen = {}
        self.stored = set()
        self.unplugged = set()
        for seconds, folder in enumerate(("one", "two"), 7):
            (root / folder / "sub").mkdir(parents=True)
            self.write((folder, "kept.mp4"), seconds)
            self.write((folder, "a.mp4"), seconds - 6)
            self.extract(folder, None)

    def write(self, file, seconds):
        if file[0] not in self.unplugged:
            self.root.joinpath(*file).write_bytes(self.contents[seconds])
            self.files[file] = seconds

    def copy(self, file, target):
        if file in self.files:
            self.write(target, self.files[file])

    def move(self, file, target):
        if file in self.files and not {file[0], target[0]} & self.unplugged:
            self.root.joinpath(*file).replace(self.root.joinpath(*target))
            self.files[target] = self.files.pop(file)

    def delete(self, file, _):
        if file[0] not in self.unplugged and self.files.pop(file, None):
            self.root.joinpath(*file).unlink()

    def replug(self, folder, _):
        places = [self.root / folder, self.root / f"{folder} away"]
        os.rename(*(reversed(places) if folder in self.unplugged else places))  # noqa: PTH104
        self.unplugged ^= {folder}

    def prune(self, *_):
        assert prune(self.root / "store") == len(self.stored - set(self.seen.values()))
        self.stored = set(self.seen.values())

    def extract(self, folder, _):
        if folder in self.unplugged:
            return
        here = {file: seconds for file, seconds in self.files.items() if file[0] == folder}
        with patch.object(MotionEncoder, "encode", autospec=True, side_effect=MotionEncoder.encode) as encode:
            extract(find_videos([self.root / folder]), self.root / "store", MOTION)
        assert encode.call_count == len(set(here.values()) - self.stored)
        self.stored |= set(here.values())

        def has_moved_here(file, seconds):
            return seconds in here.values() and file not in self.files and file[0] not in self.unplugged

        others = {file: n for file, n in self.seen.items() if file[0] != folder and not has_moved_here(file, n)}
        self.seen = others | here

    def check(self):
        features = Features(self.root / "store")
        assert {(*Path(one.file).relative_to(self.root).as_posix().split("/", 1),) for one in self._locations} == set(
            self.seen
        )
        present = {seconds for file, seconds in self.seen.items() if self._holds(file, seconds)}
        for file, seconds in self.seen.items():
            assert len(features.read("/".join(file))) == seconds
            assert (features.file("/".join(file)) is not None) == (seconds in present)
        assert set(held(self.root / "store").values()) == set(self.seen.values())

    @property
    def _locations(self):
        return Store(self.root / "store").catalog.locations

    def _holds(self, file, seconds):
        return self.files.get(file) == seconds and file[0] not in self.unplugged


@given(st.lists(STEPS, min_size=4, max_size=10))
def test_the_store_mirrors_any_renames_copies_moves_and_deletions(contents, tmp_path_factory, steps):
    world = World(tmp_path_factory.mktemp("world"), contents)
    for action, *arguments in [*steps, ("extract", "one", None), ("prune", None, None)]:
        getattr(world, action)(*arguments)
        if action in ("extract", "prune", "replug"):
            world.check()
