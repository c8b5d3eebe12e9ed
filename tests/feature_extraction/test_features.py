from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from feature_extraction.errors import InputError
from feature_extraction.features import Features
from feature_extraction.store import Provenance, write_shard

ROWS = np.arange(12, dtype=np.float32).reshape(4, 3)
MADE = Provenance("test", 2.0)


def hdf5(folder, key, rows=ROWS):
    with h5py.File(folder / "all.hdf5", "w") as file:
        file[key] = rows
    return folder / "all.hdf5"


LAYOUTS = {
    "npy": lambda folder: np.save(folder / "a_1.0_2.0.npy", ROWS.astype("f2")),
    "unit axes": lambda folder: np.save(folder / "a_1.0_2.0.npy", ROWS[:, None, None]),
    "npz": lambda folder: np.savez(folder / "a_1.0_2.0.npz", features=ROWS, other=ROWS + 1),
    "pt": lambda folder: torch.save(torch.tensor(ROWS).bfloat16(), folder / "a_1.0_2.0.pt"),
    "flat": lambda folder: hdf5(folder, "a_1.0_2.0", ROWS.astype("f8")),
    "flat with suffix": lambda folder: hdf5(folder, "a_1.0_2.0.avi"),
    "nested": lambda folder: hdf5(folder, "a_1.0_2.0/c3d_features"),
    "store": lambda folder: write_shard(folder, MADE, [("a_1.0_2.0", ROWS, 8.0)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("video", ["a_1.0_2.0", "a_1.0_2.0.avi"])
def test_every_layout_gives_the_same_rows(tmp_path, layout, video):
    features = Features([LAYOUTS[layout](tmp_path) or tmp_path])
    assert features.read(video).dtype == np.float32
    assert features.read(video).tolist() == ROWS.tolist()
    assert "a_1" not in features


def test_streams_are_normalized_separately(tmp_path):
    for name, scale in (("rgb", 1), ("flow", 100)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "v.npy", ROWS * scale)
    rows = Features([tmp_path / "rgb", tmp_path / "flow"], normalize=True).read("v")
    assert np.allclose(rows[:, :3], rows[:, 3:])
    assert np.allclose(np.linalg.norm(rows[:, :3], axis=1), 1)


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
    np.save(tmp_path / "features" / "v.npy", ROWS)
    np.save(tmp_path / "outside.npy", ROWS)
    assert "../outside" not in Features([tmp_path / "features"])


def test_a_store_keeps_its_record_and_the_newest_rows(tmp_path):
    write_shard(tmp_path, MADE, [("a/b", ROWS, 8.0)])
    write_shard(tmp_path, MADE, [("a/b", ROWS + 1, 7.5)])
    features = Features([tmp_path])
    assert (features.provenance, features.duration("a/b"), features.read("a/b")[0, 0]) == ([MADE], 7.5, 1)
    with pytest.raises(InputError, match="cannot take others"):
        write_shard(tmp_path, Provenance("other", 2.0), [])


def test_a_failed_write_leaves_nothing(tmp_path):
    def videos():
        yield "a", ROWS, 8.0
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_shard(tmp_path, MADE, videos())
    assert not list(tmp_path.iterdir())


def test_a_newer_store_is_refused(tmp_path):
    write_shard(tmp_path, MADE, [("a", ROWS, 8.0)])
    with h5py.File(next(tmp_path.glob("*.h5")), "r+") as shard:
        shard.attrs["format"] = 99
    with pytest.raises(InputError, match="newer nlvl"):
        Features([tmp_path])
