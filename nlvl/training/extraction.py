"""Extracting whatever features a data set of video files still lacks."""

import logging
from collections.abc import Collection
from pathlib import Path

from feature_extraction.encoders import DEFAULT, build_encoder, encoder_of
from feature_extraction.encoders.protocol import Options
from feature_extraction.errors import InputError
from feature_extraction.extract import extract, find_videos, videos_in
from feature_extraction.features import Names
from feature_extraction.files import PARTIAL, file_key
from feature_extraction.store import SHARDS, Store
from nlvl.training.config import DatasetConfig

log = logging.getLogger(__name__)


def extract_missing(config: DatasetConfig, paths: list[str], wanted: Collection[str]) -> None:
    """Bring the store up to date with the `wanted` videos, if the features are a store or are not there yet."""
    out, folder = Path(paths[0]), Path(config.videos or config.root).expanduser().absolute()
    shard = next(out.glob(SHARDS), None)
    unused = not out.exists() or (
        out.is_dir() and all(one.name == ".lock" or one.match(PARTIAL) for one in out.iterdir())
    )
    # A path that was named and is not there is more likely mistyped than meant to be filled.
    unused &= bool(config.encoder or config.videos) or out == Path(config.root).expanduser().absolute() / "features"
    if len(paths) > 1 or not (shard or unused) or not videos_in(folder):
        if config.videos or (config.encoder and not shard):
            raise InputError(
                f"extraction needs videos in {folder}, and dataset.features to be one store or a new folder"
            )
        return
    files, store = find_videos([folder]), Store(out)
    on_disk, stored, chosen = Names(files, by_file=True), Names(store.names(), by_file=True), {}
    for video in wanted:
        if len(found := on_disk.matches(video)) > 1:
            raise InputError(f"{folder}: the video {video} could be {' or '.join(found)}; name one in the annotations")
        held = stored.matches(video)
        # Rows that were stored without a record of their file cannot be checked against it.
        if found and (len(held) != 1 or store.origins[held[0]][1]):
            file, origin = files[found[0]], Path(store.origins[held[0]][0]) if len(held) == 1 else None
            # The store may know the file under a shorter id, or from before the data set was moved.
            moved = origin and not origin.exists() and on_disk.matches(origin.name) == found
            chosen[held[0] if origin and (moved or (origin.exists() and origin.samefile(file))) else found[0]] = file
    if not chosen:
        return
    if store.provenance and not config.encoder:
        made = store.provenance
        if all(store.origins.get(name, ["", ""])[1] == file_key(file) for name, file in chosen.items()):
            return
        encoder = encoder_of(made, config.weights)
    else:
        encoder = build_encoder(config.encoder or DEFAULT, Options(config.weights, config.seconds_per_row))
    log.info("Extracting features of %d videos into %s", len(chosen), out)
    if failed := extract(chosen, out, encoder).failed:
        raise InputError(
            "\n".join([f"{len(failed)} video(s) cannot be read; mend or remove their rows", *failed.values()])
        )
