import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from feature_extraction.features import Features
from nlvl import InputError, Localizer
from nlvl.inference.model_folder import FORMAT, read_description

FIXTURES = Path(__file__).parents[1] / "fixtures"


def open_sample(folder):
    """Gives a sample's localizer, its video, and the answers that it gave when its format was released."""
    localizer = Localizer.load(folder / "model")
    expected = json.loads((folder / "expected.json").read_text())
    return localizer, localizer.encode_from(Features([folder / "store"]), expected["video"]), expected


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def test_every_released_format_opens_and_answers_as_it_did(folder):
    localizer, video, expected = open_sample(folder)
    answer = localizer.answer(video, expected["query"], top_k=1)
    np.testing.assert_allclose(answer.moments, expected["moments"], atol=1e-3)


def test_a_released_policy_looks_where_it_did():
    localizer, video, expected = open_sample(FIXTURES / "format-4")
    search = expected["search"]
    answer = localizer.answer(video, expected["query"], top_k=1, policy=search["policy"], budget=search["budget"])
    assert answer.hops == search["hops"]
    np.testing.assert_allclose(answer.moments, search["moments"], atol=1e-3)


def test_every_format_has_a_sample():
    for number in range(1, FORMAT + 1):
        assert read_description(FIXTURES / f"format-{number}" / "model")["format"] == number


def test_damaged_and_newer_model_folders_are_refused(demo, tmp_path):
    folder = Path(shutil.copytree(demo[0] / "run", tmp_path / "run"))
    (folder / "weights.safetensors").write_bytes(b"half")
    with pytest.raises(InputError, match="damaged"):
        Localizer.load(folder)
    (folder / "model.json").write_text(json.dumps({"format": 99, "model": {}}))
    with pytest.raises(InputError, match="newer nlvl"):
        Localizer.load(folder)
