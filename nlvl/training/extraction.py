"""Extracting whatever features a data set of video files still lacks."""

import logging
from collections.abc import Collection

from feature_extraction.encoders import choose_encoder
from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.errors import InputError
from feature_extraction.extraction import extract
from feature_extraction.files import is_unused
from feature_extraction.folders import Scan, scan_folder
from feature_extraction.store import is_store
from nlvl.training.config import DatasetConfig

log = logging.getLogger(__name__)


def videos_to_extract_from(config: DatasetConfig) -> Scan | None:
    """The data set's video files, if its features are a store or are not there yet."""
    paths = config.feature_paths
    store = is_store(paths[0])
    # A path that was named and is not there is more likely mistyped than meant to be filled.
    meant = bool(config.encoder or config.videos) or paths[0] == config.folder / "features"
    if len(paths) == 1 and (store or (meant and is_unused(paths[0]))):
        scan = scan_folder(config.video_folder)
        if scan.files:
            return scan
    if config.videos or (config.encoder and not store):
        raise InputError(
            f"extraction needs videos in {config.video_folder}, and dataset.features to be one store or a new folder"
        )
    return None


def extract_missing(config: DatasetConfig, videos: Scan | None, names: Collection[str]) -> None:
    """Add the videos of these `names` to the store. Stops if the config names another encoder than the store's."""
    store = config.feature_paths[0]
    if not (names or (config.encoder and is_store(store))):
        return
    encoder = choose_encoder(config.encoder, EncoderOptions(config.weights, config.seconds_per_row), store)
    if videos and names:
        log.info("Extracting features of %d videos into %s", len(names), store)
        require_readable(extract(videos.subset(sorted(names)), store, encoder).failed.values())


def require_readable(failures: Collection[object]) -> None:
    if failures:
        heading = f"{len(failures)} video(s) cannot be read; mend or remove their rows"
        raise InputError("\n".join([heading, *map(str, failures)]))
