"""How a span model takes the subtitles that lie beside its features: as a joined stream, or merged into its answers."""

import logging
from dataclasses import replace

import torch

from feature_extraction.encoders import EncoderOptions
from feature_extraction.encoders.transcript import TranscriptEncoder
from feature_extraction.errors import InputError
from feature_extraction.files import content_key
from nlvl.data.records import by_video
from nlvl.data.subtitled import SubtitledFeatures, encode_ahead, read_transcripts, require_any, words_key
from nlvl.inference.model_folder import read_description
from nlvl.models.base import MODELS, SpanNetwork
from nlvl.models.vslnet_plus import VSLNetPlus
from nlvl.training import run_folder
from nlvl.training.config import Config
from nlvl.training.training_data import TrainingData

log = logging.getLogger(__name__)


def add_subtitles(data: TrainingData, config: Config, device: torch.device | str) -> TrainingData:
    """Give the splits their words, in the way that the run's model takes them.

    Args:
        data: The splits, with features alone.
        config: The run's settings.
        device: Where the sentence encoder runs.

    Returns:
        The splits. They are the same but for `features.transcript` if no video has words.

    Raises:
        InputError: If the subtitles cannot be matched to the videos, or there is only timed text and the model is no
            localizer.
    """
    if not issubclass(MODELS.get(config.model.name).network, SpanNetwork):
        if data.feature_record.is_timed_text:
            raise InputError(
                f"{config.dataset.folder}: has subtitles alone, and the model {config.model.name} needs videos or "
                "their features"
            )
        return data
    if data.feature_record.is_timed_text:
        return data

    joins, merges = _joins_or_merges(data, config)
    if not (joins or merges):
        return data
    data = _with_words(data, config)
    learns_words = bool(config.earlier_run) or not data.videos_with_words.isdisjoint(by_video(data.train))
    if not (learns_words if joins else data.videos_with_words):
        return data

    encoder = TranscriptEncoder(EncoderOptions(device=str(device)))
    # Merged speech is only searched, and not learned from.
    read = by_video(data.train + data.val if joins else data.val)
    encode_ahead(data.features, [video for video in read if video in data.videos_with_words], encoder.sentences)
    log.info(
        "Using the words of %d of %d videos, %s; dataset.transcripts=none leaves them out",
        len(data.videos_with_words),
        len(by_video(data.train + data.val)),
        "as one more stream" if joins else "searched beside the picture",
    )
    return _joined(data, encoder) if joins else data


def _joins_or_merges(data: TrainingData, config: Config) -> tuple[bool, bool]:
    """Whether words would be a stream of the features, and whether the `Localizer` would rank them beside those."""
    if config.earlier_run:
        # A run that is fine-tuned takes them as it did. Older formats took them in neither way.
        earlier = read_description(config.earlier_run)
        return bool(earlier.get("features", {}).get("transcript")), bool(earlier.get("spec", {}).get("use_transcript"))
    if getattr(config.model, "blind", False):
        return False, False
    is_default_model = issubclass(MODELS.get(config.model.name).network, VSLNetPlus)
    merges = is_default_model and data.has_text_tower and config.text.choose("tower") == "tower"
    return not merges, merges


def _with_words(data: TrainingData, config: Config) -> TrainingData:
    """The splits with their videos' words, and with a key that changes with those."""
    dataset = config.dataset
    if not dataset.uses_transcripts:
        return data
    annotations = data.train + data.val
    subtitles = read_transcripts(dataset.transcript_folder, annotations)
    if dataset.transcripts:
        require_any(subtitles, dataset.transcript_folder, annotations)
    features = data.features.with_subtitles(subtitles)
    key_by_video = _keys_of_words(features, list(by_video(annotations)))
    if not key_by_video:
        return replace(data, features=features)
    if run_folder.has_work_on(config.folder, data.key):
        log.info("%s: this run began without subtitles, and does not use them", config.folder)
        return data
    key = content_key([ascii((data.key, key_by_video)).encode()])
    return replace(data, features=features, videos_with_words=frozenset(key_by_video), key=key)


def _keys_of_words(features: SubtitledFeatures, videos: list[str]) -> dict[str, str]:
    """A hash of the cues of each video that has any."""
    transcripts = ((video, features.transcript(video)) for video in videos)
    return {video: words_key(transcript) for video, transcript in transcripts if transcript.cues}


def _joined(data: TrainingData, encoder: TranscriptEncoder) -> TrainingData:
    _, dim = encoder.sentences.embed([]).shape
    return replace(
        data,
        feature_dim=data.feature_dim + dim,
        feature_record=replace(data.feature_record, transcript=encoder.provenance),
        word_encoder=encoder.sentences,
    )
