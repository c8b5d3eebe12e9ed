"""From a dataset config to checked splits."""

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
from nlvl.data.annotations import read_annotations
from nlvl.data.data_record import DataRecord
from nlvl.data.feature_record import FeatureRecord
from nlvl.data.inspection import MAX_FAULTY_FRACTION, Inspection, inspect
from nlvl.data.leaks import separate_filler_videos
from nlvl.data.queries import is_valid_query
from nlvl.data.records import Annotation, by_video
from nlvl.data.splits import SPLITS, find_only_annotation_file, find_split
from nlvl.data.statistics import FeatureStatistics, sample_videos
from nlvl.data.subtitles import Cue, transcripts_in
from nlvl.scoring.floor import fit_floor
from nlvl.training.config import DatasetConfig
from nlvl.training.extraction import extract_missing, require_readable, videos_to_extract_from
from nlvl.training.splitting import complete, separate

log = logging.getLogger(__name__)

PROBLEMS_LOGGED = 3


@dataclass(frozen=True)
class Dataset:
    train: list[Annotation]  # all usable
    val: list[Annotation]
    left_out: int
    features: Features
    width: int
    num_clips: dict[str, int]
    feature_record: FeatureRecord
    record: DataRecord
    key: str  # changes with any annotation or feature

    @property
    def queries(self) -> list[str]:
        return [row.query for row in self.train + self.val if is_valid_query(row.query)]

    @cached_property
    def transcripts(self) -> dict[str, list[Cue]]:
        return transcripts_in(Path(self.record.transcripts or self.record.root), by_video(self.train + self.val))


def load_dataset(config: DatasetConfig, earlier: DataRecord | None = None) -> Dataset:
    """Read and check every split, so that a fault stops the run before extraction and training, and not after.

    `earlier` is the record of the run that is to be fine-tuned.
    """
    rows = _read_splits(config)
    videos = videos_to_extract_from(config)
    features, found = _inspect_splits(rows, config, videos)
    separated = separate(found, config)
    unextracted = {name for own in found.values() for name in own.unextracted}
    extract_missing(config, videos, unextracted)
    if unextracted:
        features, found = _inspect_splits(rows, config, videos)
    if unsettled := [name for own in found.values() for name in own.unextracted]:
        raise InputError(
            f"{config.video_folder}: {join_names(unsettled)} changed while being extracted, or the annotations' name means "
            f"another video of {features}; let the file be finished, or name it with its folder and suffix"
        )
    assert features and found["train"].dim
    _log_problems(found)

    identities = {video: identity for own in found.values() for video, identity in own.identities.items()}
    splits = complete(separated, found, config, earlier.trained_on(identities, features) if earlier else ())
    train = splits.rows["train"]
    val = splits.rows.get("val", [])
    record = DataRecord(
        root=str(config.folder),
        features=list(map(str, config.feature_paths)),
        files={split: own[0].file for split, own in splits.rows.items()},
        videos={split: list(by_video(own)) for split, own in splits.rows.items() if split in splits.partial},
        floor=fit_floor(train),
        transcripts=str(Path(config.transcripts or config.folder).expanduser().absolute()),
        video_folder=str(config.video_folder),
        table=asdict(config.table),
        trained=[(video, identities[video]) for video in by_video(train)] + (earlier.trained if earlier else []),
    )
    checksums = [found[split].checksum for split in ("train", "test", "val") if split in found]
    labels = [(row.video, row.query, row.spans, row.duration) for row in train + val]
    return Dataset(
        train=train,
        val=val,
        left_out=splits.left_out,
        features=features,
        width=found["train"].dim,
        num_clips=found["train"].num_clips,
        feature_record=_describe(features, sample_videos(train), config),
        record=record,
        key=content_key([ascii([checksums, labels]).encode()]),
    )


def _read_splits(config: DatasetConfig) -> dict[str, list[Annotation]]:
    root = config.folder
    files = {split: root / name if (name := getattr(config, split)) else find_split(root, split) for split in SPLITS}
    if not any(files.values()):
        files["train"] = find_only_annotation_file(root)
    if files["train"] is None:
        raise InputError(f"{root}: no annotation file's name ends in 'train'; name one with dataset.train=FILE")
    return {split: read_annotations(file, config.table) for split, file in files.items() if file}


def _inspect_splits(
    rows: Mapping[str, list[Annotation]], config: DatasetConfig, videos: Scan | None
) -> tuple[Features | None, dict[str, Inspection]]:
    """The features, if there are any yet, and each split's inspection. Stops unless the splits can be used."""
    features = None
    if not videos or is_store(config.feature_paths[0]):
        features = Features(config.feature_paths, config.normalize, config.video_folder)
    found: dict[str, Inspection] = {}
    for split, own in rows.items():
        width = found["train"].dim if found else None
        found[split] = inspect(own, features, videos, seconds_per_row=config.seconds_per_row, dim=width)
        require_readable(found[split].of_kind("unreadable_video"))
        found[split].require_consistent()
        if split != "train":
            found[split].require_features()
        # An unusable test row scores zero, and the result says so.
        if split != "test":
            found[split].require_mostly_usable()
    separate_filler_videos(found.values())
    miscounted = found["train"].of_kind("row_count")
    if config.seconds_per_row and len(miscounted) > MAX_FAULTY_FRACTION * len(found["train"].num_clips):
        raise InputError(
            f"{miscounted[0]}. {len(miscounted)} of {len(found['train'].num_clips)} videos contradict "
            "dataset.seconds_per_row; correct it, or leave it out"
        )
    return features, found


def _log_problems(found: Mapping[str, Inspection]) -> None:
    for split, own in found.items():
        if split != "train" and not own.problems:
            continue
        usable = {row.qid for row in own.usable()}
        kinds = Counter(problem.kind for problem in own.problems)
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "no problems"
        log.info("%s: %d of %d rows usable (%s)", own.annotations[0].file, len(usable), len(own.annotations), counts)
        grave = [one for one in own.problems if one.qid not in usable or one.kind == "duration_conflict"]
        for problem in grave[:PROBLEMS_LOGGED]:
            log.warning("  %s", problem)


def _describe(features: Features, videos: list[str], config: DatasetConfig) -> FeatureRecord:
    """The record of the features of some training `videos`."""
    return FeatureRecord(
        features.provenance,
        config.normalize,
        min((made.seconds_per_row for made in features.provenance), default=config.seconds_per_row),
        [part.shape[1] for part in features.parts(videos[0])],
        FeatureStatistics.measure([features.read(video) for video in videos]),
    )
