"""Taking a run folder without harming what is there, and recording the run's settings in it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from feature_extraction.errors import InputError
from feature_extraction.files import write_text
from nlvl.runs import MODEL_FILE
from nlvl.training.config import Config
from nlvl.training.dataset import feature_paths

SETTINGS_FILE, LOCK_FILE = "settings.yaml", ".lock"
HEADING = "# Repeat this run with: nlvl train --config-dir THIS_FOLDER --config-name settings\n"


def require_free(folder: Path) -> None:
    """A run may start in an empty folder, or in one that an unfinished run left."""
    if (folder / MODEL_FILE).exists():
        raise InputError(f"{folder}: holds a finished run; choose another run_dir")
    settings = folder / SETTINGS_FILE
    if not folder.exists() or (settings.is_file() and settings.read_bytes().startswith(HEADING.strip().encode())):
        return
    if folder.is_file() or any(entry.name != LOCK_FILE for entry in folder.iterdir()):
        raise InputError(f"{folder}: is not an empty folder; choose another run_dir")


@contextmanager
def claim(folder: Path, config: Config) -> Iterator[None]:
    """Hold the folder against other processes, with the run's settings written into it."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(folder / LOCK_FILE, timeout=0))
        except Timeout as error:
            raise InputError(f"{folder}: another run is training here; choose another run_dir") from error
        require_free(folder)
        write_text(folder / SETTINGS_FILE, HEADING + _settings(config))
        yield


def _settings(config: Config) -> str:
    """A config that repeats the run from any working directory."""
    values = asdict(config)
    del values["run_dir"]
    dataset, text = values["dataset"], values["text"]
    dataset["features"] = feature_paths(config.dataset)
    for section, key in ((dataset, "root"), (text, "glove"), (text, "model"), (values, "init_from")):
        if section[key] and (path := Path(section[key]).expanduser()).exists():
            section[key] = str(path.absolute())
    # Every value is final, so none may be read as an interpolation.
    literal = json.loads(json.dumps(values).replace("${", r"\\${"))
    return OmegaConf.to_yaml({"defaults": ["base", {"family": config.model.name}, "_self_"], **literal})
