import re

import nbformat
import pytest
from manual import ROOT, python_blocks
from nbclient import NotebookClient


@pytest.fixture
def project(demo, tmp_path):
    """A folder in which `nlvl demo --out runs/demo` has been run."""
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "demo").symlink_to(demo[0])
    return tmp_path


def test_the_training_pages_script_makes_a_run(nlvl, project, monkeypatch):
    monkeypatch.chdir(project)
    (code,) = python_blocks("training.md")
    exec(code, {})
    scores = nlvl("evaluate", "runs/script", "--no-report", "--json").json
    assert (scores["model"], scores["scored"]) == ("vslnet", scores["total"])


def test_the_python_page_runs(project, monkeypatch, capsys):
    monkeypatch.chdir(project)
    (code,) = python_blocks("python.md")
    exec(code, {})
    printed = capsys.readouterr().out
    assert "Moment(start=" in printed
    assert "no match" in printed


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_shows_its_pictures_and_runs_with_one_path_changed(path, train, shapes, tmp_path):
    def pictures(notebook):
        return sum(
            "image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
        )

    notebook = nbformat.read(path, as_version=4)
    committed = pictures(notebook)
    assert path.stat().st_size < 300_000
    train(shapes, tmp_path / "run", "text=words", "model.scorers=1")
    for cell in notebook.cells:
        cell.source = cell.source.replace('"../runs/demo/run"', repr(str(tmp_path / "run")))
        cell.source = re.sub(r"max_epochs=\d+", "max_epochs=1", cell.source)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook) == committed > 1
