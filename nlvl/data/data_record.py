"""Where a run's data lay, and which videos it has met."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from feature_extraction.errors import InputError
from feature_extraction.features import Features
from feature_extraction.files import is_key, read_text, write_text
from feature_extraction.names import bare_name
from nlvl.data.annotations import read_annotations
from nlvl.data.parsing import parse_json
from nlvl.data.records import Span, by_video
from nlvl.data.tables import TableOptions

DATA_FILE = "data.json"


@dataclass(frozen=True)
class DataRecord:
    root: str
    features: list[str]
    files: dict[str, str]  # by split
    videos: dict[str, list[str]]  # for the splits that are only part of their file
    floor: Span
    transcripts: str | None = None
    video_folder: str | None = None
    table: dict[str, Any] = field(default_factory=dict)  # the `TableOptions` of the annotation files
    # The name and identity of each video that this run, or one that it started from, was trained on.
    # Formats 1 and 2 kept names alone, and their identities are empty.
    trained: list[tuple[str, str]] = field(default_factory=list)

    def trained_on(self, identities: Mapping[str, str], features: Features) -> set[str]:
        """Which of some videos of `features`, given by name with their identities, the model was trained on."""
        known = {identity for _, identity in self.trained}
        known |= {origin.key for name, identity in self.trained if not identity and (origin := features.origin(name))}
        every_name = {bare_name(name) for name, _ in self.trained}
        # Only the keys of two files can show that namesakes are different videos.
        unkeyed_names = {bare_name(name) for name, identity in self.trained if not is_key(identity)}
        return {
            name
            for name, identity in identities.items()
            if identity in known or bare_name(name) in (unkeyed_names if is_key(identity) else every_name)
        }

    def save(self, folder: Path) -> None:
        write_text(folder / DATA_FILE, json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The record of the run in `folder`, with the present paths of any data that was moved along with it."""
        path = folder / DATA_FILE
        try:
            saved = dict(parse_json(read_text(path), path))
            if "trained" not in saved:
                saved["trained"] = [(name, "") for name in (*saved["videos"]["train"], *saved.pop("inherited", ()))]
            return cls(**saved)._followed(folder)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a record of a run's data ({error!r})") from error

    def _followed(self, run: Path) -> Self:
        was = Path(self.files["train"])
        now = after_move(was, run)
        if now != was and not self._holds_training_videos(now):
            now = was
        # What the two paths end in is what lay within the folder that was moved.
        while was != now and was.name == now.name:
            was = was.parent
            now = now.parent

        def follow(path: str) -> str:
            moved = not Path(path).exists() and Path(path).is_relative_to(was)
            return str(now / Path(path).relative_to(was)) if moved else path

        return replace(
            self,
            root=follow(self.root),
            features=[str(after_move(Path(follow(path)), run)) for path in self.features],
            files={split: follow(path) for split, path in self.files.items()},
            transcripts=self.transcripts and follow(self.transcripts),
            video_folder=follow(self.video_folder or self.root),
        )

    def _holds_training_videos(self, file: Path) -> bool:
        try:
            return set(self.videos["train"]) <= by_video(read_annotations(file, TableOptions(**self.table))).keys()
        except InputError:
            return False


def after_move(path: Path, run: Path) -> Path:
    """An absolute `path` as it is, or if nothing is there, its longest ending that exists in a folder above `run`."""
    if path.exists() or not path.is_absolute():
        return path
    endings = (Path(*path.parts[first:]) for first in range(1, len(path.parts)))
    folders = (run.resolve(), *run.resolve().parents)
    return next((found for ending in endings for folder in folders if (found := folder / ending).exists()), path)
