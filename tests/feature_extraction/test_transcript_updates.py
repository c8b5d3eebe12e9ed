"""A store's transcripts follow its videos and their subtitles."""

import shutil
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from soundtracks import write_with
from srt_files import srt

from feature_extraction.catalog import CATALOG_FILE
from feature_extraction.encoders.sentences import SentenceEncoder
from feature_extraction.encoders.whisper import Transcriber
from feature_extraction.errors import DamageError, InputError
from feature_extraction.features import Features
from feature_extraction.store import Store
from feature_extraction.transcript import Cue, Transcript
from feature_extraction.transcript_files import read_transcript
from feature_extraction.transcript_updates import TranscriptUpdater

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Library:
    """A folder with the video a.mp4, and its store."""

    def __init__(self, nlvl, root):
        self.nlvl = nlvl
        self.videos = root / "videos"
        self.store = root / "features"
        write_with(self.videos / "a.mp4")

    def run(self, *options):
        return self.nlvl("extract", self.videos, "--out", self.store, "--encoder", "motion", "--json", *options)

    def extract(self, *options):
        result = self.run(*options)
        assert result.code == 0, result.err
        return result

    def subtitle(self, text, name="a.srt"):
        (self.videos / name).write_text(srt([(1, 2, text)]))

    def transcript(self, video="a"):
        return Features(self.store).transcript(video)

    def words(self, video="a"):
        return " ".join(cue.text for cue in self.transcript(video).cues)


@pytest.fixture
def library(nlvl, tmp_path):
    return Library(nlvl, tmp_path)


@pytest.fixture
def embed():
    """Stands in for the sentence encoder, which would be loaded anew by each command."""
    with (
        patch.object(SentenceEncoder, "key", "key"),
        patch.object(SentenceEncoder, "embed_cues", side_effect=lambda texts: np.ones((len(texts), 2), "f4")) as embed,
    ):
        yield embed


@pytest.fixture
def transcribe():
    def hear(self, *_):
        return Transcript([Cue(1, 2, "Heard.")], self.source)

    with patch.object(Transcriber, "transcribe", autospec=True, side_effect=hear) as transcribe:
        yield transcribe


def test_subtitles_are_stored_with_the_sentence_encoders_vectors(library):
    library.subtitle("Fold the dough.")
    library.extract("--jobs", 2)
    transcript = library.transcript()
    encoder = SentenceEncoder()
    assert transcript == Transcript([Cue(1, 2, "Fold the dough.")], "a.srt", encoder=encoder.key)
    assert np.array_equal(transcript.vectors, encoder.embed_cues(["Fold the dough."]))


def test_subtitles_are_followed_without_encoding_pictures_again(library, embed):
    library.extract()
    assert library.transcript().cues == []
    assert not (library.store / "transcripts").exists()
    for text in ("First.", "Edited."):
        library.subtitle(text)
        report = library.extract().json
        assert (report["encoded"], report["transcripts"], library.words()) == ([], ["a.mp4"], text)
    assert library.extract().json["transcripts"] == []
    assert embed.call_count == 2
    (library.videos / "a.srt").unlink()
    assert (library.extract().json["transcripts"], library.words()) == (["a.mp4"], "")


def test_a_track_comes_back_when_the_file_beside_it_is_deleted(library, embed, transcribe):
    write_with(library.videos / "a.mp4", tracks=[{"codec": "mov_text", "cues": [(1, 2, "Inside.")]}])
    library.subtitle("Beside.")
    library.extract()
    assert library.words() == "Beside."
    (library.videos / "a.srt").unlink()
    library.extract("--speech")
    assert (library.words(), transcribe.call_count) == ("Inside.", 0)


def test_speech_is_transcribed_once_and_never_lost(library, embed, transcribe, tmp_path):
    library.extract()
    library.extract("--speech")
    library.subtitle("Beside.")
    library.extract()
    assert library.words() == "Beside."
    (library.videos / "a.srt").unlink()
    for options in ([], ["--speech"]):
        library.extract(*options)
        assert (library.words(), transcribe.call_count) == ("Heard.", 1)

    assert "no .safetensors" in library.run("--speech-model", tmp_path).err
    (tmp_path / "model.safetensors").touch()
    for options in (["--speech-model", tmp_path], ["--speech-model", tmp_path], ["--speech"]):
        library.extract(*options)
        assert (library.transcript().source, transcribe.call_count) == (str(tmp_path), 2)


def test_subtitles_beside_one_copy_count_whichever_shard_comes_last(library, embed):
    shutil.copy(library.videos / "a.mp4", library.videos / "b.mp4")
    library.subtitle("Beside b.", "b.srt")
    for shard in ("2/2", "1/2"):
        library.extract("--shard", shard)
    assert library.words("a") == library.words("b") == "Beside b."


def test_subtitles_on_an_absent_drive_are_kept(library, embed, tmp_path):
    library.subtitle("On the card.")
    library.extract()
    card = library.videos.rename(tmp_path / "unplugged")
    library.videos = tmp_path / "copies"
    library.videos.mkdir()
    shutil.copy(card / "a.mp4", library.videos / "b.mp4")
    library.extract()
    assert library.words("b") == "On the card."


def test_prune_erases_only_the_transcripts_of_gone_videos(library, embed):
    write_with(library.videos / "b.mp4", seconds=4)
    library.subtitle("Goes.")
    library.subtitle("Stays.", "b.srt")
    library.extract()
    (library.videos / "a.mp4").unlink()
    library.extract()
    assert len(list(library.store.glob("transcripts/*"))) == 2
    library.extract("--prune")
    assert len(list(library.store.glob("transcripts/*"))) == len(Store(library.store).catalog.transcripts) == 1
    assert library.words("b") == "Stays."


def test_neither_a_kill_nor_a_lost_catalog_loses_speech(library, embed, transcribe):
    with patch.object(TranscriptUpdater, "finish"):
        library.extract("--speech")
    assert library.words() == "Heard."
    (library.store / CATALOG_FILE).unlink()
    library.extract("--speech")
    assert (library.words(), transcribe.call_count) == ("Heard.", 1)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-99])])
@pytest.mark.parametrize("options", [[], ["--speech"]])
def test_damage_is_named_once_and_mended(damage, options, library, embed, transcribe):
    if not options:
        library.subtitle("Heard.")
    library.extract(*options)
    damage(next(library.store.glob("transcripts/*")))
    with pytest.raises(DamageError, match=f"a.mp4: .* is (damaged|missing); `{' '.join(['nlvl extract', *options])}`"):
        library.transcript()
    assert library.extract().err.count(".npz is") == 1
    assert ".npz is" not in library.extract(*options).err
    assert library.words() == "Heard."


def test_no_changed_byte_gives_another_transcript(tmp_path):
    (original,) = FIXTURES.glob("format-4/store/transcripts/*")
    expected = read_transcript(original)
    content = original.read_bytes()
    path = tmp_path / original.name
    for index, byte in enumerate(content):
        path.write_bytes(content[:index] + bytes([byte ^ 8]) + content[index + 1 :])
        with suppress(DamageError):
            transcript = read_transcript(path)
            assert transcript == expected
            assert np.array_equal(transcript.vectors, expected.vectors)


def test_words_are_kept_when_the_sentence_encoder_is_out_of_reach(library, embed):
    library.subtitle("Bare.")
    with patch.object(SentenceEncoder, "embed_cues", side_effect=InputError("no network")):
        assert "no network; transcripts are stored without" in library.extract().err
    assert (library.words(), library.transcript().vectors) == ("Bare.", None)
    library.extract()
    assert library.transcript().vectors.shape == (1, 2)


def test_training_stores_the_subtitles_of_what_it_extracts(library, train, tmp_path):
    library.subtitle("For training.")
    write_with(library.videos / "b.mp4", seconds=6)
    (tmp_path / "moments.csv").write_text("video,start,end,query\na,1,3,it\nb,1,3,it")
    result = train(tmp_path, tmp_path / "run", "model=vslbase", "dataset.encoder=motion")
    assert result.code == 0, result.err
    assert library.words() == "For training."


def test_the_samples_of_each_format():
    for number in (1, 2, 3):
        store = Store(FIXTURES / f"format-{number}" / "store")
        assert {store.transcript(name) for name in store.names()} == {None}
    features = Features(FIXTURES / "format-4" / "store")
    assert features.transcript("renamed").cues == []
    assert features.transcript("talk").cues == [(0.5, 2, "Fold the dough."), (2, 3.5, "Voilà!")]
    assert features.transcript("talk").vectors.tolist() == [[1, 0], [0, 1]]
