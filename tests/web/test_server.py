from soundtracks import write_with
from starlette.testclient import TestClient

from nlvl import Chapterer, Localizer
from nlvl.web.server import Site
from nlvl.web.uploads import Uploads

SAID = "Parents get twelve weeks of paid leave."


def test_an_uploads_subtitles_are_quoted_and_never_cached(towers, tmp_path, monkeypatch):
    monkeypatch.setenv("NLVL_CACHE", str(tmp_path / "cache"))
    localizer = Localizer.zero_shot(str(towers))
    site = Site(Uploads(tmp_path, localizer, Chapterer(loader=localizer.loader)), max_upload=2**20, local=False)
    client = TestClient(site.app, headers={"x-nlvl": "1"})
    track = {"codec": "mov_text", "cues": [(1, 4, "Jupiter is the largest planet."), (12, 16, SAID)]}
    upload = client.post("/videos", content=write_with(tmp_path / "talk.mp4", tracks=[track], seconds=20).read_bytes())
    for budget in (2, None):
        found = client.post(f"/videos/{upload.json()['id']}/locate", json={"query": "parental leave", "budget": budget})
        best = found.json()["moments"][0]
        assert (best["start"], best["end"], best["quote"]) == (12, 16, SAID)
    assert not {"clips", "sentences", "transcripts"} & {folder.name for folder in (tmp_path / "cache").glob("*")}
