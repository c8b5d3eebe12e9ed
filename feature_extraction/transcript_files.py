"""Writing and reading transcripts as files, and where a store keeps them. docs/stores.md describes the format."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np

from feature_extraction import cache
from feature_extraction.errors import DamageError
from feature_extraction.files import is_key
from feature_extraction.transcript import Cue, Transcript

# The subfolder of a store that holds its transcripts.
TRANSCRIPTS_FOLDER = "transcripts"
# A video may have a transcript of each kind: from a subtitle file, from a subtitle track, and from its sound.
BESIDE = "beside"
INSIDE = "inside"
SPOKEN = "spoken"
# The first of these that has words is the video's transcript.
KINDS = (BESIDE, INSIDE, SPOKEN)
# The transcript of a video that has no subtitles, and was not listened to.
NO_WORDS = Transcript([], source="")


def write_transcript(path: Path, transcript: Transcript) -> None:
    """Write a transcript with its vectors, so that no reader sees half of it.

    Args:
        path: The file to write or replace. Its folder is created if need be.
        transcript: Any transcript.

    Raises:
        OSError: If the file cannot be written.
    """
    document = {"cues": list(transcript.cues), "source": transcript.source, "encoder": transcript.encoder}
    text = np.frombuffer(json.dumps(document).encode(), np.uint8)
    vectors = np.empty((0, 0), np.float32) if transcript.vectors is None else transcript.vectors
    cache.write_cached(path, {"text": text, "vectors": vectors})


def read_transcript(path: Path) -> Transcript | None:
    """Read a transcript, and verify its checksums.

    Args:
        path: A file that `write_transcript` may have written.

    Returns:
        The transcript, or None if there is no such file.

    Raises:
        DamageError: If the file is not as it was written.
    """
    try:
        text, vectors = cache.read_arrays(path, ["text", "vectors"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    document = json.loads(text.tobytes())
    cues = [Cue(*fields) for fields in document["cues"]]
    return Transcript(cues, document["source"], vectors if vectors.size else None, document["encoder"])


def stored_path(store: Path, key: str, kind: str) -> Path:
    """Name the file in which a store keeps a transcript.

    Args:
        store: The store's folder.
        key: The video's content key.
        kind: One of `KINDS`.

    Returns:
        The path, which need not exist.
    """
    return store / TRANSCRIPTS_FOLDER / f"{key}.{kind}{cache.SUFFIX}"


def read_stored(store: Path, key: str, kind: str, listed_kinds: Collection[str]) -> Transcript | None:
    """Read one of a video's transcripts from a store. A killed writer may have left one that no catalog lists.

    Args:
        store: The store's folder.
        key: The video's content key.
        kind: One of `KINDS`.
        listed_kinds: Those that the catalog lists for the video.

    Returns:
        The transcript, or None if the store has none of this kind.

    Raises:
        DamageError: If its file is damaged, or is listed and missing.
    """
    path = stored_path(store, key, kind)
    transcript = read_transcript(path)
    if transcript is None and kind in listed_kinds:
        raise DamageError(f"{path} is missing")
    return transcript


def stored_files(store: Path) -> dict[str, list[str]]:
    """List the transcripts that a store has files of.

    Args:
        store: The store's folder.

    Returns:
        The files' names, by the content key of their video.
    """
    names: dict[str, list[str]] = {}
    for path in (store / TRANSCRIPTS_FOLDER).glob(f"*{cache.SUFFIX}"):
        key = path.name.partition(".")[0]
        if is_key(key):
            names.setdefault(key, []).append(path.name)
    return names


def erase_all_but(store: Path, keys: Collection[str]) -> None:
    """Erase the transcripts of all other videos than these.

    Args:
        store: The store's folder.
        keys: The content keys of the videos that stay.
    """
    for key, names in stored_files(store).items():
        if key not in keys:
            for name in names:
                (store / TRANSCRIPTS_FOLDER / name).unlink(missing_ok=True)
