"""Real Whisper and Silero VAD, on generated sound."""

import pickle
from unittest.mock import patch

import numpy as np
import pytest
import torch
from soundtracks import RATE, melody, say, silence, write_with

from feature_extraction.encoders import voice
from feature_extraction.encoders.recognizer import Recognizer
from feature_extraction.encoders.whisper import Transcriber
from feature_extraction.errors import InputError, VideoError
from nlvl.data.transcripts import TranscriptFinder

TINY = "openai/whisper-tiny"
SENTENCES = {"morning": "Good morning, and welcome to the show.", "water": "Please give me a glass of water."}


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber(TINY, "cpu")


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """A video whose clock starts late, with two sentences after 20 s of silence, and when they are said."""
    first, second = map(say, SENTENCES.values())
    parts = [silence(20), first, silence(8), second, silence(1)]
    edges = np.cumsum([len(part) / RATE for part in parts])
    sound = np.concatenate(parts)
    sound[20 * RATE :] += melody(20)[: len(sound) - 20 * RATE] / 10
    return write_with(tmp_path_factory.mktemp("talk") / "talk.mkv", sound, clock_start=50), edges[:4].reshape(2, 2)


def test_speech_over_music_has_its_words_and_times_and_is_cached(transcriber, talk):
    video, spans = talk
    fractions = []
    num_threads = torch.get_num_threads()
    transcript = transcriber.transcribe(video, on_progress=fractions.append)
    assert [word in cue.text.lower() for word, cue in zip(SENTENCES, transcript.cues, strict=True)] == [True, True]
    np.testing.assert_allclose([cue[:2] for cue in transcript.cues], spans, atol=0.7)
    assert (fractions[0], fractions[-1], sorted(fractions)) == (0, 1, fractions)
    assert torch.get_num_threads() == num_threads

    with patch.object(Recognizer, "__init__", side_effect=AssertionError):
        assert pickle.loads(pickle.dumps(transcriber)).transcribe(video) == transcript
    assert TranscriptFinder().find(video) is None


def test_a_sentence_that_whisper_skips_is_heard_again(transcriber, talk):
    recognize = Recognizer.recognize
    windows = []

    def skip_the_first_sentence(self, samples, languages):
        windows.append(samples)
        words = recognize(self, samples, languages)
        return words[-3:] if len(windows) == 1 else words

    with patch.object(Recognizer, "recognize", skip_the_first_sentence):
        first, second = transcriber.transcribe(talk[0], use_disk_cache=False).cues
    assert "morning" in first.text
    assert "water" in second.text


def test_another_language_is_not_translated(transcriber, tmp_path):
    video = write_with(tmp_path / "v.mp4", say("Buenos días a todos. Muchas gracias por venir a mi casa.", "es"))
    assert "gracias" in " ".join(cue.text for cue in transcriber.transcribe(video, use_disk_cache=False).cues)


def test_silence_music_tones_and_noise_have_no_words(transcriber, tmp_path):
    tone = np.sin(np.arange(3 * RATE) / 8) / 3
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
    video = write_with(tmp_path / "v.mp4", np.concatenate([silence(3), melody(6), tone, noise]))
    assert transcriber.transcribe(video, use_disk_cache=False).cues == []


def test_a_video_without_sound_needs_no_model(tmp_path):
    transcriber = Transcriber(str(tmp_path))
    assert transcriber.transcribe(write_with(tmp_path / "v.mp4")).cues == []
    with pytest.raises(VideoError, match="no such file"):
        transcriber.transcribe(tmp_path / "absent.mp4")


def test_another_kind_of_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="not a Whisper model"):
        Recognizer(tmp_path, torch.device("cpu"))


def test_unbroken_speech_is_cut_where_it_is_quiet_and_nothing_is_lost_or_doubled():
    chunks = np.random.default_rng(0).normal(size=(3 * voice.MAX_CHUNKS, voice.CHUNK_SAMPLES))
    is_quiet = np.arange(len(chunks)) % 300 < voice.QUIET_CHUNKS
    chunks[is_quiet] /= 100
    utterances = list(voice.find_utterances(chunks, lambda chunk: 1.0))
    assert np.array_equal(np.concatenate([utterance.samples for utterance in utterances]), chunks.ravel())
    assert all(is_quiet[round(utterance.start / voice.CHUNK_SECONDS)] for utterance in utterances)
    assert max(utterance.seconds for utterance in utterances) < 30
