"""From a `dataset` config to checked splits."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from feature_extraction.errors import InputError, join_names
from feature_extraction.features import Features
from feature_extraction.files import content_key
from feature_extraction.folders import Scan
from feature_extraction.store import is_store
from feature_extraction.transcript import Cue
from nlvl.data.annotations import read_annotations
from nlvl.data.data_record import DataRecord
from nlvl.data.feature_record import FeatureRecord
from nlvl.data.inspection import MAX_FAULTY_FRACTION, Inspection, inspect
from nlvl.data.leaks import separate_filler_videos
from nlvl.data.queries import is_valid_query
from nlvl.data.records import Annotation, by_video
from nlvl.data.splits import SPLITS, find_only_annotation_file, find_split
from nlvl.data.statistics import FeatureStatistics, sample_videos
from nlvl.data.subtitles import transcripts_in
from nlvl.scoring.floor import fit_floor
from nlvl.training.dataset_config import DatasetConfig
from nlvl.training.missing_features import extract_missing, require_readable, videos_to_extract_from
from nlvl.training.splitting import Splits, complete_splits, remove_shared_videos

log = logging.getLogger(__name__)

PROBLEMS_LOGGED = 3


@dataclass(frozen=True)
class TrainingData:
    """The splits that a run trains and validates on.

    Attributes:
        train: Annotations that are all usable.
        val: The validation annotations, which may be none.
        left_out: How many of the training file's annotations were unusable, or on another split's videos.
        features: Of all their videos.
        feature_dim: D.
        num_clips: Of each training video, before any grid.
        feature_record: What the model is to know of its features.
        record: What the run is to know of its data.
        key: Changes with any annotation or feature.
    """

    train: list[Annotation]
    val: list[Annotation]
    left_out: int
    features: Features
    feature_dim: int
    num_clips: dict[str, int]
    feature_record: FeatureRecord
    record: DataRecord
    key: str

    @property
    def queries(self) -> list[str]:
        """Every training and validation query that a model can take."""
        return [annotation.query for annotation in self.train + self.val if is_valid_query(annotation.query)]

    @cached_property
    def training_sentences(self) -> list[str]:
        """The distinct training queries, in alphabetical order."""
        return sorted({annotation.query for annotation in self.train})

    @cached_property
    def moment_lengths(self) -> list[float]:
        """The length in seconds of each training moment."""
        lengths = []
        for annotation in self.train:
            lengths += [end - start for start, end in annotation.usable_spans]
        return lengths

    @cached_property
    def transcripts(self) -> dict[str, list[Cue]]:
        """The cues of each training and validation video that has subtitles."""
        return transcripts_in(Path(self.record.transcripts or self.record.root), by_video(self.train + self.val))


def load_training_data(config: DatasetConfig, earlier: DataRecord | None = None) -> TrainingData:
    """Read and check every split, and extract any features that are missing.

    Args:
        config: The data set.
        earlier: The record of the run that is to be fine-tuned.

    Returns:
        The splits.

    Raises:
        InputError: If the data cannot be used. What can be found before extraction is reported before it.
    """
    annotations = _read_splits(config)
    videos = videos_to_extract_from(config)
    features, inspections = _inspect_splits(annotations, config, videos)
    separated = remove_shared_videos(inspections, config)
    unextracted = _unextracted(inspections)
    extract_missing(config, videos, unextracted)
    if unextracted:
        features, inspections = _inspect_splits(annotations, config, videos)
    if still_missing := _unextracted(inspections):
        raise InputError(
            f"{config.video_folder}: {join_names(still_missing)} changed while being extracted, or the annotations' "
            f"name means another video of {features}; let the file be finished, or name it with its folder and suffix"
        )
    assert features and inspections["train"].dim
    _log_problems(inspections)

    identities: dict[str, str] = {}
    for inspection in inspections.values():
        identities |= inspection.identities
    trained_before = earlier.trained_on(identities, features) if earlier else set()
    splits = complete_splits(separated, inspections, config, trained_before)
    train = splits.annotations["train"]
    val = splits.annotations.get("val", [])
    return TrainingData(
        train=train,
        val=val,
        left_out=splits.left_out,
        features=features,
        feature_dim=inspections["train"].dim,
        num_clips=inspections["train"].num_clips,
        feature_record=_feature_record(features, sample_videos(train), config),
        record=_data_record(splits, identities, config, earlier),
        key=_data_key(inspections, train + val),
    )


def _read_splits(config: DatasetConfig) -> dict[str, list[Annotation]]:
    root = config.folder
    files = {}
    for split in SPLITS:
        named = getattr(config, split)
        files[split] = root / named if named else find_split(root, split)
    if not any(files.values()):
        files["train"] = find_only_annotation_file(root)
    if files["train"] is None:
        raise InputError(f"{root}: no annotation file's name ends in 'train'; name one with dataset.train=FILE")
    return {split: read_annotations(file, config.table) for split, file in files.items() if file}


def _inspect_splits(
    annotations: Mapping[str, list[Annotation]], config: DatasetConfig, videos: Scan | None
) -> tuple[Features | None, dict[str, Inspection]]:
    """The features, if there are any yet, and each split's inspection. Stops unless the splits can be used."""
    features = None
    if not videos or is_store(config.feature_paths[0]):
        features = Features(config.feature_paths, config.normalize, config.video_folder)
    inspections: dict[str, Inspection] = {}
    for split in annotations:
        dim = inspections["train"].dim if inspections else None
        inspection = inspect(annotations[split], features, videos, seconds_per_row=config.seconds_per_row, dim=dim)
        require_readable(inspection.of_kind("unreadable_video"))
        inspection.require_consistent()
        if split != "train":
            inspection.require_features()
        # An unusable test annotation scores zero, and the result says so.
        if split != "test":
            inspection.require_mostly_usable()
        inspections[split] = inspection
    separate_filler_videos(inspections.values())
    if config.seconds_per_row:
        _require_stated_rate(inspections["train"])
    return features, inspections


def _require_stated_rate(train: Inspection) -> None:
    contradictions = train.of_kind("row_count")
    if len(contradictions) > MAX_FAULTY_FRACTION * len(train.num_clips):
        raise InputError(
            f"{contradictions[0]}. {len(contradictions)} of {len(train.num_clips)} videos contradict "
            "dataset.seconds_per_row; correct it, or leave it out"
        )


def _unextracted(inspections: Mapping[str, Inspection]) -> list[str]:
    return sorted(set().union(*(inspection.unextracted for inspection in inspections.values())))


def _log_problems(inspections: Mapping[str, Inspection]) -> None:
    for split, inspection in inspections.items():
        if split != "train" and not inspection.problems:
            continue
        usable = {annotation.qid for annotation in inspection.usable()}
        kinds = Counter(problem.kind for problem in inspection.problems)
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "no problems"
        file = inspection.annotations[0].file
        log.info("%s: %d of %d rows usable (%s)", file, len(usable), len(inspection.annotations), counts)
        grave = [
            problem
            for problem in inspection.problems
            if problem.qid not in usable or problem.kind == "duration_conflict"
        ]
        for problem in grave[:PROBLEMS_LOGGED]:
            log.warning("  %s", problem)


def _feature_record(features: Features, sample: list[str], config: DatasetConfig) -> FeatureRecord:
    finest_rate = min((stream.seconds_per_row for stream in features.provenance), default=config.seconds_per_row)
    return FeatureRecord(
        provenance=features.provenance,
        normalize=config.normalize,
        seconds_per_row=finest_rate,
        stream_dims=[part.shape[1] for part in features.parts(sample[0])],
        statistics=FeatureStatistics.measure([features.read(video) for video in sample]),
    )


def _data_record(
    splits: Splits, identities: Mapping[str, str], config: DatasetConfig, earlier: DataRecord | None
) -> DataRecord:
    train = splits.annotations["train"]
    trained = [(video, identities[video]) for video in by_video(train)]
    return DataRecord(
        root=str(config.folder),
        features=list(map(str, config.feature_paths)),
        files={split: annotations[0].file for split, annotations in splits.annotations.items()},
        videos={
            split: list(by_video(annotations))
            for split, annotations in splits.annotations.items()
            if split in splits.partial
        },
        floor=fit_floor(train),
        transcripts=str(config.transcript_folder),
        video_folder=str(config.video_folder),
        table=asdict(config.table),
        trained=trained + earlier.trained if earlier else trained,
    )


def _data_key(inspections: Mapping[str, Inspection], annotations: list[Annotation]) -> str:
    checksums = [inspections[split].checksum for split in ("train", "test", "val") if split in inspections]
    labels = [(annotation.video, annotation.query, annotation.spans, annotation.duration) for annotation in annotations]
    return content_key([ascii([checksums, labels]).encode()])
