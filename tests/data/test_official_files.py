import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from nlvl.data.official_files import CATALOGUE


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a loopback server offers as the benchmark `tiny`."""
    (tmp_path / "train.json").write_text("{}")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/train.json"
        monkeypatch.setitem(CATALOGUE, "tiny", [{"url": url, "sha256": hashlib.sha256(b"{}").hexdigest()}])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "train.json"
        server.shutdown()


def test_a_file_is_fetched_once(nlvl, served, tmp_path):
    assert nlvl("download", "tiny", tmp_path / "out", "--json").json == [str(tmp_path / "out" / "train.json")]
    served.unlink()
    assert nlvl("download", "tiny", tmp_path / "out").code == 0
    assert (tmp_path / "out" / "train.json").read_text() == "{}"


def test_a_wrong_or_missing_download_leaves_nothing(nlvl, served, tmp_path):
    served.write_text("tampered")
    assert "does not match its checksum" in nlvl("download", "tiny", tmp_path / "out").err
    served.unlink()
    assert "404" in nlvl("download", "tiny", tmp_path / "out").err
    assert not list((tmp_path / "out").iterdir())


def test_a_users_own_file_is_never_overwritten(nlvl, served, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "train.json").write_text("mine")
    assert nlvl("download", "tiny", tmp_path / "out").code == 2
    assert (tmp_path / "out" / "train.json").read_text() == "mine"
