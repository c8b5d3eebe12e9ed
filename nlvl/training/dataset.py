"""From a dataset config to checked splits."""

import logging
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from feature_extraction.errors import InputError
from feature_extraction.features import Features
from feature_extraction.files import content_key
from nlvl.data.annotations import read_annotations
from nlvl.data.check import inspect, shared_videos
from nlvl.data.records import Annotation, by_video, query_fault
from nlvl.data.splits import SPLITS, carve, find_split, only_annotations
from nlvl.data.subtitles import Cue, transcripts_in
from nlvl.runs import DataRecord, FeatureRecord
from nlvl.scoring.floor import fit_floor
from nlvl.training.config import DatasetConfig
from nlvl.training.extraction import extract_missing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    train: list[Annotation]  # all usable
    val: list[Annotation]
    left_out: int
    features: Features
    width: int
    row_counts: dict[str, int]
    feature_record: FeatureRecord
    record: DataRecord
    key: str  # changes with any annotation or feature

    @property
    def queries(self) -> list[str]:
        return [row.query for row in self.train + self.val if not query_fault(row.query)]

    @cached_property
    def transcripts(self) -> dict[str, list[Cue]]:
        return transcripts_in(Path(self.record.transcripts or self.record.root), by_video(self.train + self.val))


def feature_paths(config: DatasetConfig) -> list[str]:
    given = config.features or Path(config.root) / "features"
    return [str(Path(str(path)).expanduser().absolute()) for path in (given if isinstance(given, list) else [given])]


def load_dataset(config: DatasetConfig) -> Dataset:
    """Read and check every split, so that a fault in the test split stops the run before training, not after."""
    root = Path(config.root).expanduser().absolute()
    files = {split: root / name if (name := getattr(config, split)) else find_split(root, split) for split in SPLITS}
    if not any(files.values()):
        files["train"] = only_annotations(root)
    if files["train"] is None:
        raise InputError(f"{root}: no annotation file's name ends in 'train'; name one with dataset.train=FILE")
    rows = {split: read_annotations(file) for split, file in files.items() if file}
    extract_missing(config, feature_paths(config), by_video(row for part in rows.values() for row in part))
    features = Features(feature_paths(config), config.normalize)
    found = inspect(rows["train"], features, seconds_per_row=config.seconds_per_row)
    if not (usable := found.usable()) or found.width is None:
        raise InputError(f"no training row is usable. The first problem: {found.problems[0]}")
    left_out = len(found.rows) - len(usable)
    kinds = Counter(problem.kind for problem in found.problems)
    problems = ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "no problems"
    log.info(
        "%s: %d of %d rows usable, %d left out (%s)", files["train"], len(usable), len(found.rows), left_out, problems
    )

    checksums = [found.checksum]
    trained = {row.video for row in usable}
    videos: dict[str, list[str]] = {}
    for split in ("test", "val"):
        if split in rows:
            held = inspect(rows[split], features, seconds_per_row=config.seconds_per_row, width=found.width)
            held.require_features()
            rows[split] = held.rows
            checksums.append(held.checksum)
            if shared := shared_videos(held.rows, usable):
                log.warning("%d %s videos are trained on, which inflates its scores: %s", len(shared), split, shared[0])
        elif not config.train_on_all and (carved := carve(trained, config.held_out)):
            trained -= carved
            rows[split], videos[split] = [row for row in found.rows if row.video in carved], sorted(carved)
            log.info("No %s file: holding out %d training videos", split, len(carved))
    train = [row for row in usable if row.video in trained]
    rate = config.seconds_per_row or min((made.seconds_per_row for made in features.provenance), default=None)
    return Dataset(
        train=train,
        val=rows.get("val", []),
        left_out=left_out,
        features=features,
        width=found.width,
        row_counts=found.row_counts,
        feature_record=FeatureRecord(features.provenance, config.normalize, rate),
        record=DataRecord(
            root=str(root),
            features=feature_paths(config),
            files={split: split_rows[0].file for split, split_rows in rows.items()},
            videos=videos | {"train": list(by_video(train))},
            floor=fit_floor(train),
            transcripts=str(Path(config.transcripts or root).expanduser().absolute()),
        ),
        key=content_key(
            [
                ascii(
                    [
                        checksums,
                        [(row.video, row.query, row.spans, row.duration) for row in train + rows.get("val", [])],
                    ]
                ).encode()
            ]
        ),
    )
