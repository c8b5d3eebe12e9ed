import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from feature_extraction.errors import DamageError, InputError, VideoError
from feature_extraction.features import Features
from feature_extraction.store import Provenance, write_shard

FEATURES = np.arange(12, dtype=np.float32).reshape(4, 3)
PROVENANCE = Provenance("test", 2.0)


def hdf5(folder, key, features=FEATURES):
    with h5py.File(folder / "all.hdf5", "w") as file:
        file[key] = features
    return folder / "all.hdf5"


LAYOUTS = {
    "npy": lambda folder: np.save(folder / "a_1.0_2.0.npy", FEATURES.astype("f2")),
    "unit axes": lambda folder: np.save(folder / "a_1.0_2.0.npy", FEATURES[:, None, None]),
    "npz": lambda folder: np.savez(folder / "a_1.0_2.0.npz", features=FEATURES, other=FEATURES + 1),
    "pt": lambda folder: torch.save(torch.tensor(FEATURES).bfloat16(), folder / "a_1.0_2.0.pt"),
    "flat": lambda folder: hdf5(folder, "a_1.0_2.0", FEATURES.astype("f8")),
    "flat with suffix": lambda folder: hdf5(folder, "a_1.0_2.0.avi"),
    "nested": lambda folder: hdf5(folder, "a_1.0_2.0/c3d_features"),
    "store": lambda folder: write_shard(folder, PROVENANCE, [("a_1.0_2.0", FEATURES, 8.0)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("video", ["a_1.0_2.0", "a_1.0_2.0.avi"])
def test_every_layout_gives_the_same_features(tmp_path, layout, video):
    features = Features([LAYOUTS[layout](tmp_path) or tmp_path])
    assert features.read(video).dtype == np.float32
    assert features.read(video).tolist() == FEATURES.tolist()
    assert "a_1" not in features


@pytest.mark.parametrize("layout", LAYOUTS)
def test_features_can_be_pickled_for_a_worker_before_and_after_use(tmp_path, layout):
    features = Features([LAYOUTS[layout](tmp_path) or tmp_path], normalize=True, within=tmp_path)
    unused = pickle.dumps(features)
    expected = features.read("a_1.0_2.0.mp4")
    used = pickle.dumps(features)
    for copy in map(pickle.loads, [unused, used]):
        np.testing.assert_array_equal(copy.read("a_1.0_2.0.mp4"), expected)
        assert copy.provenance == features.provenance
        assert copy.duration("a_1.0_2.0") == features.duration("a_1.0_2.0")


@pytest.mark.parametrize("error_type", [InputError, VideoError, DamageError])
def test_an_error_keeps_its_type_and_message_when_pickled(error_type):
    copy = pickle.loads(pickle.dumps(error_type("v.npy: unreadable")))
    assert type(copy) is error_type
    assert str(copy) == "v.npy: unreadable"


def test_streams_are_normalized_separately(tmp_path):
    for name, scale in (("rgb", 1), ("flow", 100)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "v.npy", FEATURES * scale)
    joined = Features([tmp_path / "rgb", tmp_path / "flow"], normalize=True).read("v")
    assert np.allclose(joined[:, :3], joined[:, 3:])
    assert np.allclose(np.linalg.norm(joined[:, :3], axis=1), 1)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("suffix", ["npy", "pt"])
def test_pickles_are_refused_and_never_run(tmp_path, suffix):
    payload, path = Payload(tmp_path / "ran"), tmp_path / f"v.{suffix}"
    torch.save(payload, path) if suffix == "pt" else np.save(path, np.array([payload]))
    with pytest.raises(InputError, match=str(tmp_path)):
        Features([tmp_path]).read("v")
    assert not payload.path.exists()


def test_an_id_cannot_leave_the_folder(tmp_path):
    (tmp_path / "features").mkdir()
    np.save(tmp_path / "features" / "v.npy", FEATURES)
    np.save(tmp_path / "outside.npy", FEATURES)
    assert "../outside" not in Features([tmp_path / "features"])


def test_a_store_keeps_its_record_and_the_newest_features(tmp_path):
    write_shard(tmp_path, PROVENANCE, [("a/b", FEATURES, 8.0)])
    write_shard(tmp_path, PROVENANCE, [("a/b", FEATURES + 1, 7.5)])
    features = Features([tmp_path])
    assert (features.provenance, features.duration("a/b"), features.read("a/b")[0, 0]) == ([PROVENANCE], 7.5, 1)
    with pytest.raises(InputError, match="cannot take others"):
        write_shard(tmp_path, Provenance("other", 2.0), [])


def test_a_failed_write_leaves_nothing(tmp_path):
    def videos():
        yield "a", FEATURES, 8.0
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_shard(tmp_path, PROVENANCE, videos())
    assert not list(tmp_path.iterdir())


def test_a_newer_store_is_refused(tmp_path):
    write_shard(tmp_path, PROVENANCE, [("a", FEATURES, 8.0)])
    with h5py.File(next(tmp_path.glob("*.h5")), "r+") as shard:
        shard.attrs["format"] = 99
    with pytest.raises(InputError, match="newer nlvl"):
        Features([tmp_path])
