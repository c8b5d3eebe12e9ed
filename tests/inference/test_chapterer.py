"""Chapters from change points or a boundary model, titled from speech or by a captioner."""

import json
from itertools import pairwise

import pytest
import torch
from srt_files import srt
from videos import DURATION, SENTENCES, write

from benchmarks.spoken_steps import write_spoken_steps
from nlvl.inference.model_folder import load_model

SMALL_CAPTIONER = "experiment=captions", "model.width=48", "model.embedding=32", "model.frames=3", "model.dropout=0"


@pytest.fixture(scope="module")
def captioner(train, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("captioner")
    result = train(
        demo[0] / "data",
        folder,
        *SMALL_CAPTIONER,
        "trainer.max_epochs=12",
        "recipe.lr=0.01",
        "trainer.check_val_every_n_epoch=12",
    )
    assert result.code == 0, result.err
    return folder


def test_chapters_are_contiguous_and_titled_from_speech_or_by_number(nlvl, tmp_path):
    film = write(tmp_path / "film.mp4", rate=1)
    numbered = nlvl("chapters", film, "--encoder", "motion", "--json").json
    assert [chapter["title"] for chapter in numbered] == [f"Step {number}" for number in range(1, len(numbered) + 1)]
    assert (numbered[0]["start"], numbered[-1]["end"]) == (0, 4 * DURATION)
    assert len(numbered) > 2
    assert all(first["end"] == second["start"] < second["end"] for first, second in pairwise(numbered))
    (tmp_path / "film.en.srt").write_text(
        srt([(numbered[1]["start"], numbered[1]["end"], "Step two: fold it over. Then wait.")])
    )
    assert nlvl("chapters", film, "--encoder", "motion", "--json").json[1]["title"] == "Fold it over"


def test_the_transcript_raises_f1_where_only_speech_marks_the_steps(nlvl, train, tmp_path):
    write_spoken_steps(tmp_path / "set", {"train": 16, "val": 4, "test": 6})
    options = "experiment=steps", "text=words", "text.word_width=32", "model.members=1", "trainer.max_epochs=25"
    assert train(tmp_path / "set", tmp_path / "run", *options, "trainer.check_val_every_n_epoch=25").code == 0
    report = nlvl("evaluate", tmp_path / "run", "--json").json
    assert report["f1"] > 25 + max(report[name]["f1"] for name in ("no_transcript", "training_free", "even_split"))
    assert "step" not in json.loads((tmp_path / "run" / "vocabulary.json").read_text())["words"]
    found = nlvl(
        "chapters",
        tmp_path / "set" / "features",
        "--video",
        "test0",
        "--model",
        tmp_path / "run",
        "--transcript",
        tmp_path / "set" / "test0.srt",
        "--json",
    )
    assert len(found.json) > 2
    assert (
        "this takes a model for locate"
        in nlvl("locate", tmp_path / "set" / "features", "stir", "--model", tmp_path / "run").err
    )


def test_s2vt_beats_the_most_frequent_sentence_and_titles_chapters(nlvl, captioner, film):
    report = nlvl("evaluate", captioner, "--json").json
    assert all(
        report["ci95"][name][0] > report["most_frequent"]["ci95"][name][1] for name in ("meteor", "bleu", "cider")
    )
    assert "NLTK" in report["implementations"]["meteor"]
    assert report["copied"] > 90
    titles = [chapter["title"] for chapter in nlvl("chapters", film, "--captioner", captioner, "--json").json]
    assert set(titles) & set(SENTENCES)


def test_greedy_search_follows_the_likeliest_word_and_a_beam_ignores_its_batch(captioner):
    network = load_model(captioner).network
    clips = torch.rand(6, 3, 24, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        for clip, words in zip(clips, network.decode(clips, beam=1)):
            assert network(clip[None], torch.tensor([words]))[0, 0].argmax(dim=1).tolist() == [*words, 0]
        assert network.decode(clips, beam=4) == [network.decode(clip[None], beam=4)[0] for clip in clips]


def test_two_streams_are_fused_by_weight(train, shapes, tmp_path):
    streams = f"dataset.features=[{shapes / 'features'},{shapes / 'features'}]"
    assert train(shapes, tmp_path, *SMALL_CAPTIONER, streams, "model.first_stream=1").code == 0
    network = load_model(tmp_path).network
    clips = torch.rand(4, 3, 48)
    other = torch.cat([clips[..., :24], 50 * torch.randn(4, 3, 24)], dim=2)
    assert network.decode(clips, 2) == network.decode(other, 2)
    network.stream_weights = network.stream_weights.flip(0)
    assert network.decode(clips, 2) != network.decode(other, 2)


def test_a_trained_model_refuses_subtitles_without_their_video(nlvl, captioner, tmp_path):
    (tmp_path / "talk.srt").write_text(srt([(0, 5, "Fold it over.")]))
    assert "talk.srt: has no picture" in nlvl("chapters", tmp_path / "talk.srt", "--captioner", captioner).err
