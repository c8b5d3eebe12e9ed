"""Splits that have no video in common, whatever its names."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from feature_extraction.errors import InputError
from nlvl.data.inspection import MAX_FAULTY_FRACTION, Inspection
from nlvl.data.leaks import shared_videos
from nlvl.data.records import Annotation, by_video
from nlvl.data.splits import hold_out
from nlvl.training.config import DatasetConfig

log = logging.getLogger(__name__)


@dataclass
class Splits:
    rows: dict[str, list[Annotation]] = field(default_factory=dict)  # those of train are all usable
    partial: set[str] = field(default_factory=lambda: {"train"})  # the splits that are only part of their file
    left_out: int = 0  # training rows that are unusable, or whose video is held out


def separate(found: Mapping[str, Inspection], config: DatasetConfig) -> dict[str, list[Annotation]]:
    """Each split's rows, less the videos that a later split has: test keeps all of its own, and val all but those."""
    rows = {split: own.annotations for split, own in found.items()} | {"train": found["train"].usable()}
    if config.splits_share_videos:
        return rows
    for split, later in (("train", ("val", "test")), ("val", ("test",))):
        shared = shared_videos(found[split], [found[one] for one in later if one in found]) if split in found else []
        if not shared:
            continue
        leaked = {problem.video for problem in shared}
        rows[split] = [row for row in rows[split] if row.video not in leaked]
        total = len(found[split].annotations)
        if split == "train" and total - len(rows[split]) > MAX_FAULTY_FRACTION * total:
            raise InputError(
                f"{shared[0]}. Without the {len(shared)} video(s) that the splits share, {len(rows[split])} of {total} "
                "training rows are left. Split by video; or if the splits are meant to share videos, add "
                "dataset.splits_share_videos=true"
            )
        log.warning("Leaving %d video(s) out of %s, since they are held out: %s", len(shared), split, shared[0])
    return rows


def complete(
    separated: Mapping[str, list[Annotation]],
    found: Mapping[str, Inspection],
    config: DatasetConfig,
    met: Collection[str],
) -> Splits:
    """Carve the missing splits from train.

    Args:
        separated: What `separate` gave.
        found: Each split's whole file.
        config: The data set.
        met: The videos that the run to be fine-tuned was trained on. They may not choose the weights.
    """
    splits = Splits(dict(separated), left_out=len(found["train"].annotations) - len(separated["train"]))
    barred = () if config.splits_share_videos else met
    if "val" in splits.rows:
        if known := {row.video for row in splits.rows["val"]} & set(barred):
            log.warning("Leaving %d video(s) out of val, since the earlier run was trained on them", len(known))
        splits.rows["val"] = [row for row in splits.rows["val"] if row.video not in known]
        if len(splits.rows["val"]) < len(found["val"].annotations):
            splits.partial.add("val")
    for split in ("test", "val"):
        if splits.rows.get(split) or config.train_on_all:
            continue
        carved = _carve_by_content(by_video(splits.rows["train"]), found["train"].identities, config.held_out)
        if split == "val":
            carved -= set(barred)
        if carved:
            splits.rows["train"] = [row for row in splits.rows["train"] if row.video not in carved]
            splits.rows[split] = [row for row in found["train"].annotations if row.video in carved]
            splits.partial.add(split)
            log.info("No %s videos of its own: holding out %d training videos", split, len(carved))
    splits.rows = {split: rows for split, rows in splits.rows.items() if rows}
    return splits


def _carve_by_content(videos: Collection[str], identities: Mapping[str, str], fraction: float) -> set[str]:
    """All names of a video go where its first does."""
    first_name: dict[str, str] = {}
    for video in sorted(videos):
        first_name.setdefault(identities[video], video)
    chosen = hold_out(first_name.values(), fraction)
    return {video for video in videos if first_name[identities[video]] in chosen}
