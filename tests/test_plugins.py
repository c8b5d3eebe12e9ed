"""Parts from another package: installed by pip outside the checkout, and found by each command in a new process."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from manual import ROOT, python_blocks

EXAMPLE = ROOT / "docs" / "examples" / "plugin"


def install(package, folder):
    """Returns a function that runs `nlvl ... --json` with the package installed."""
    site = folder / "site"
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, package], check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))}

    def run(*arguments):
        command = [sys.executable, "-m", "nlvl", *map(str, arguments), "--json"]
        finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout)

    return run


def first_query(root):
    entry = json.loads((root / "test.json").read_text())["test000"]
    return entry["sentences"][0], entry["timestamps"][0]


def test_the_example_is_under_150_lines():
    files = [EXAMPLE / "pyproject.toml", *EXAMPLE.glob("*.py")]
    assert sum(len(file.read_text().splitlines()) for file in files) < 150


def test_the_example_model_trains_evaluates_and_locates(nlvl, demo, tmp_path):
    with_plugin = install(shutil.copytree(EXAMPLE, tmp_path / "package"), tmp_path)
    data = demo[0] / "data"
    assert with_plugin("train", "model=example", f"dataset.root={data}", "run_dir=run")["epochs"] == 15
    header = (tmp_path / "run" / "logs" / "metrics.csv").read_text().splitlines()[0]
    assert header.endswith("train/inside,train/span")
    assert "nlvl_example" not in (tmp_path / "run" / "model.json").read_text()

    scores = with_plugin("evaluate", "run")
    assert scores["model"] == "example"
    assert scores["miou"] > 70 > scores["floor"]["miou"]
    assert (tmp_path / scores["report"]).exists()

    query, (start, end) = first_query(data)
    (result,) = with_plugin("locate", data / "videos" / "test000.mp4", query, "--model", "run")
    (moment,) = result["moments"]
    assert [moment["start"], moment["end"]] == pytest.approx([start, end], abs=1)

    without_plugin = nlvl("evaluate", tmp_path / "run")
    assert without_plugin.code == 2
    assert "no model is named 'example'" in without_plugin.err


def write_xml(source, target):
    root = ElementTree.Element("moments")
    for video, entry in json.loads(source.read_text()).items():
        for (start, end), sentence in zip(entry["timestamps"], entry["sentences"]):
            ElementTree.SubElement(root, "moment", video=video, start=str(start), end=str(end)).text = sentence
    ElementTree.ElementTree(root).write(target)


def test_the_manuals_encoder_and_its_other_parts_work_through_to_a_video_file(nlvl, shapes, tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    shutil.copy(EXAMPLE / "pyproject.toml", package)
    (package / "nlvl_example.py").write_text("\n\n".join(python_blocks("extending.md")))
    with_plugin = install(package, tmp_path)
    shutil.copytree(shapes / "videos", tmp_path / "set" / "videos")
    for split in ("train", "val", "test"):
        write_xml(shapes / f"{split}.json", tmp_path / "set" / f"{split}.xml")

    parts = "model=tiny", "dataset.encoder=thumbnail", "text=hashed"
    with_plugin("train", *parts, "dataset.root=set", "run_dir=run", "trainer.max_epochs=2")
    saved = json.loads((tmp_path / "run" / "model.json").read_text())
    assert saved["features"]["provenance"][0]["encoder"] == "thumbnail"
    assert (saved["spec"]["feature_dim"], saved["spec"]["text"]["dim"]) == (2 * 4 * 4 * 3, 256)

    sparse = "model=sparse_vslnet", "recipe.sparsity=0.5", "trainer.max_epochs=1"
    with_plugin("train", *sparse, f"dataset.root={shapes}", "run_dir=sparse")
    header = (tmp_path / "sparse" / "logs" / "metrics.csv").read_text().splitlines()[0]
    assert header.endswith("train/start,train/end,train/highlight,train/sparsity")

    search = "--policy", "greedy", "--budget", 6
    scores = with_plugin("evaluate", "run", "--no-report", *search)
    assert (scores["policy"], scores["clips"], scores["scored"]) == ("greedy", 6, scores["total"])

    # The file is encoded anew, by the encoder that the model's folder names, and must give the stored features' answer.
    film = shutil.copy(shapes / "videos" / "test000.mp4", tmp_path / "film.mp4")
    (result,) = with_plugin("locate", film, first_query(shapes)[0], "--model", "run", *search)
    from_store = json.loads((tmp_path / scores["predictions"]).read_text().splitlines()[0])
    (moment,) = result["moments"]
    assert result["clips_encoded"] == 6
    expected = from_store["pred_relevant_windows"][0]
    assert [moment["start"], moment["end"], moment["score"]] == pytest.approx(expected, abs=0.01)

    assert "install" in nlvl("locate", tmp_path / "set" / "features", "a square").err
