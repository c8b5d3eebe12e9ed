import os
import subprocess
import sys

import httpx
import pytest
from selenium.webdriver.support.wait import WebDriverWait
from videos import COPIES, SENTENCES, SPANS

ODD = "<img src=x onerror=alert(1)> costs $5 or $\\frac{"


@pytest.fixture(scope="module")
def site(demo, tmp_path_factory):
    """The server's address and its temporary folder, which must be empty once it has stopped."""
    folder = tmp_path_factory.mktemp("uploads")
    command = [sys.executable, "-m", "nlvl", "serve", "--model", demo[0] / "run", "--port", "0", "--max-upload-mb", "1"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(folder)}
    ) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()
    assert not list(folder.glob("nlvl-*"))


@pytest.mark.parametrize("name", ["sound.mp4", "late.ts"])
def test_upload_ask_click_and_the_player_is_there(browser, site, tmp_path, name):
    def find(selector):
        return WebDriverWait(browser, 20, 0.05).until(
            lambda _: [one for one in browser.find_elements("css selector", selector) if one.is_displayed()]
        )[0]

    def ask(query):
        find("#query").clear()
        find("#query").send_keys(query)
        find("#find:enabled").click()
        WebDriverWait(browser, 20, 0.05).until(lambda _: browser.find_element("id", "asked").text == query)

    def sought(selector):
        # At a rate of zero the player stays where it lands, however late the event is handled.
        browser.execute_script(
            "window.at = null; player.playbackRate = 0;"
            "player.onseeked = () => { player.pause(); window.at = player.currentTime }"
        )
        find(selector).click()
        return WebDriverWait(browser, 20, 0.05).until(lambda _: browser.execute_script("return window.at"))

    browser.get(site)
    browser.find_element("id", "file").send_keys(str(COPIES[name](tmp_path / name)))
    find("#chapters button")
    WebDriverWait(browser, 20, 0.05).until(lambda _: browser.execute_script("return player.readyState"))
    for index, selector in ((2, "#moments button"), (1, "#moment-0")):
        ask(SENTENCES[index])
        minutes, seconds = find("#moments b").text.split()[0].split(":")
        shown_start = 60 * int(minutes) + float(seconds)
        # The model sees clips of one second.
        assert shown_start == pytest.approx(SPANS[index][0], abs=1)
        # The page rounds the time that it shows to a tenth of a second.
        assert sought(selector) == pytest.approx(shown_start, abs=0.051)
    find("#budget").send_keys("at most 25")
    ask(ODD)
    assert not browser.find_elements("css selector", "main img")
    looked, total = (int(word) for word in find("#looked").text.split() if word.isdecimal())
    assert looked <= total / 4
    assert "looked" in find("#timeline svg").text


def test_visitors_are_kept_apart_and_within_limits(site, film):
    assert site.startswith("http://127.0.0.1:")
    with (
        httpx.Client(base_url=site, headers={"X-Nlvl": "1"}, trust_env=False) as one,
        httpx.Client(base_url=site, headers={"X-Nlvl": "1"}, trust_env=False) as other,
    ):
        own = f"/videos/{one.post('/videos', content=film.read_bytes()).json()['id']}"
        assert one.get(f"{own}/file").content == film.read_bytes()
        other.post("/videos", content=film.read_bytes())
        assert {
            other.get(own).status_code,
            other.get(f"{own}/file").status_code,
            other.post(f"{own}/locate", json={"query": "a"}).status_code,
        } == {404}
        assert {
            one.get(path).status_code for path in ("/report.html", "/%2e%2e/server.py", "/videos/..%2f..%2fx/file")
        } == {404}
        assert one.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
        assert httpx.post(f"{site}/videos", content=b"x", trust_env=False).status_code == 403
        assert "over the limit" in one.post(f"{own}/locate", json={"query": "a " * 200}).json()["error"]
        assert other.post("/videos", content=iter([bytes(2**20 + 1)])).status_code == 413
        assert other.post("/videos?name=a.mp4", content=b"text").json()["error"].startswith("a.mp4: not a video")
        assert one.post(f"{own}/locate", json={"query": SENTENCES[0]}).json()["moments"]
