"""One pass through every dependency, as a user meets it. `make test-lowest` runs this on the oldest stated versions."""

import hashlib
import json
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import av
import httpx
import numpy as np
import openpyxl
import pytest
import sentencepiece
import transformers
from PIL import Image
from towers import SIZES, WORDS, save_towers
from videos import DURATION, SENTENCES, write

from feature_extraction.features import Features
from nlvl import Localizer
from nlvl.data.annotations import read_annotations
from nlvl.data.official_files import CATALOGUE

ALWAYS_ANSWER = ("--threshold", 0, "--json")


def json_of(result):
    assert result.code == 0, result.err
    return result.json


@pytest.mark.parametrize("kind", ["siglip", "xclip"])
def test_extracted_features_are_alike_in_both_precisions(nlvl, film, tmp_path, kind):
    encoder = save_towers(tmp_path / "encoder", kind)
    features = {}
    for precision in ("auto", "float32"):
        store = tmp_path / precision
        json_of(nlvl("extract", film, "--out", store, "--encoder", encoder, "--precision", precision, "--json"))
        features[precision] = Features([store]).read(film.name)
    assert (features["auto"] * features["float32"]).sum(axis=1).min() > 0.99


def test_zero_shot_locate_cuts_and_plots(nlvl, towers, tmp_path):
    film = write(tmp_path / "film.mp4", sound=True)
    outputs = ("--cut", tmp_path / "cut.mp4", "--plot", tmp_path / "plot.png")
    (found,) = json_of(nlvl("locate", film, SENTENCES[0], "--encoder", towers, *outputs, *ALWAYS_ANSWER))
    (moment,) = found["moments"]
    assert 0 <= moment["start"] < moment["end"] <= DURATION
    with av.open(str(tmp_path / "cut.mp4")) as cut:
        assert [stream.type for stream in cut.streams] == ["video", "audio"]
        assert cut.duration / av.time_base == pytest.approx(moment["end"] - moment["start"], abs=0.5)
    with Image.open(tmp_path / "plot.png") as plot:
        assert np.asarray(plot).std() > 0
    (cheap,) = json_of(nlvl("locate", film, SENTENCES[0], "--encoder", towers, "--budget", "30%", *ALWAYS_ANSWER))
    assert 0 < cheap["clips_encoded"] < cheap["clips_total"]


def test_siglip_1_reads_queries_with_sentencepiece(film, tmp_path):
    save_towers(tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "SiglipTokenizer"}))
    with (tmp_path / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([WORDS]), model_writer=file, model_type="word", vocab_size=len(WORDS.split()) + 3
        )
    localizer = Localizer.zero_shot(str(tmp_path))
    video = localizer.encode(film)
    red, shouted, blue = (localizer.answer(video, query).highlight for query in ("red cross", "Red cross!", "blue"))
    np.testing.assert_allclose(shouted, red, atol=1e-5)
    assert not np.allclose(blue, red, atol=1e-5)


def test_train_with_a_transformer_evaluate_and_serve(nlvl, train, shapes, film, tmp_path):
    bert = tmp_path / "bert"
    run = tmp_path / "run"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **SIZES)).save_pretrained(bert)
    transformers.BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(bert)
    trained = json_of(train(shapes, run, f"text.model={bert}", "model.scorers=1"))
    assert list(run.rglob("events.out.tfevents.*"))

    scores = json_of(nlvl("evaluate", run, "--split", "val", "--json"))
    assert scores["miou"] == pytest.approx(trained["val"]["miou"], abs=1e-3)
    assert "data:image" in Path(scores["report"]).read_text(encoding="utf-8")

    command = [sys.executable, "-m", "nlvl", "serve", "--model", run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            with httpx.Client(base_url=address, headers={"X-Nlvl": "1"}, trust_env=False, timeout=60) as client:
                assert "<video" in client.get("/").text
                upload = client.post("/videos", content=film.read_bytes()).json()
                answer = client.post(f"/videos/{upload['id']}/locate", json={"query": SENTENCES[0]}).json()
                # A player seeks by asking for a range of bytes.
                part = client.get(f"/videos/{upload['id']}/file", headers={"Range": "bytes=10-19"})
        finally:
            server.terminate()
    assert upload["duration"] == pytest.approx(DURATION)
    assert "<svg" in answer["timeline"]
    assert part.content == film.read_bytes()[10:20]


def test_spreadsheets_are_read(tmp_path):
    rows = [("video", "start", "end", "query"), ("a", 1, 5, "she\N{RIGHT SINGLE QUOTATION MARK}s in the café")]
    (tmp_path / "labels.csv").write_text("\n".join(",".join(map(str, row)) for row in rows), "cp1252")
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "labels.xlsx")
    for name in ("labels.csv", "labels.xlsx"):
        (annotation,) = read_annotations(tmp_path / name)
        assert (annotation.video, *annotation.spans[0], annotation.query) == rows[1]


def test_captions_are_scored(nlvl, train, shapes, tmp_path):
    json_of(train(shapes, tmp_path, "experiment=captions", "model.width=16", "model.longest=6"))
    scores = json_of(nlvl("evaluate", tmp_path, "--no-report", "--json"))
    # Every sentence of the set shares "the" and "moves" with the most frequent one.
    assert all(scores["most_frequent"][metric] > 0 for metric in ("meteor", "bleu", "cider"))


def test_annotations_are_downloaded(nlvl, tmp_path, monkeypatch):
    (tmp_path / "train.json").write_text("{}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/train.json"
        monkeypatch.setitem(CATALOGUE, "tiny", [{"url": url, "sha256": hashlib.sha256(b"{}").hexdigest()}])
        json_of(nlvl("download", "tiny", tmp_path / "out", "--json"))
    assert (tmp_path / "out" / "train.json").read_text() == "{}"
