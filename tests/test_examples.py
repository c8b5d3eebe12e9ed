import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def project(demo, tmp_path):
    """A folder in which `nlvl demo --out runs/demo` has been run."""
    for name in ("runs", "notebooks"):
        (tmp_path / name).mkdir()
    (tmp_path / "runs" / "demo").symlink_to(demo[0])
    return tmp_path


def test_the_python_page_runs(project, monkeypatch, capsys):
    monkeypatch.chdir(project)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8"), re.DOTALL)
    exec(code, {})
    printed = capsys.readouterr().out
    assert "Moment(start=" in printed
    assert "no match" in printed


def test_the_notebook_runs(project, monkeypatch, capsys):
    monkeypatch.chdir(project / "notebooks")
    cells = json.loads((ROOT / "notebooks" / "predictions.ipynb").read_text("utf-8"))["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), {})
    assert capsys.readouterr().out.count("found") == 10
