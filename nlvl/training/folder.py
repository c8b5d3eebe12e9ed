"""Taking a run folder without harming what is there, and recording the run's settings in it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from feature_extraction.errors import InputError
from feature_extraction.files import LOCK_FILE, TEMPORARY_PATTERN, is_unused, read_text, write_text
from nlvl.inference.model_folder import MODEL_FILE
from nlvl.training.config import Config, DatasetConfig

SETTINGS_FILE, KEY_FILE = "settings.yaml", ".data-key"
CHECKPOINT_FILE, SUMMARY_FILE = "checkpoint.ckpt", "summary.json"
HEADING = "# Repeat this run with: nlvl train --config-dir THIS_FOLDER --config-name settings\n"
# Settings that leave the weights as they are, and so may change between a run and its resumption.
INCIDENTAL = (("trainer", "enable_progress_bar"), ("dataset", "memory_gb"))


def _has_work(folder: Path) -> bool:
    return (folder / MODEL_FILE).exists() or (folder / CHECKPOINT_FILE).exists()


def _is_same_run(folder: Path, config: Config) -> bool:
    path = folder / SETTINGS_FILE
    return _is_ours(path) and _essential(read_text(path)) == _essential(_settings(config))


def _is_ours(settings: Path) -> bool:
    return settings.is_file() and settings.read_bytes().startswith(HEADING.strip().encode())


def _essential(settings: str) -> Any:
    """The values that the weights depend on. A data set's setting that is newer than the run has its default."""
    try:
        values = yaml.safe_load(settings)
        values["dataset"] = asdict(DatasetConfig()) | values["dataset"]
        for section, key in INCIDENTAL:
            values[section].pop(key, None)
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        return None
    return values


def require_free(folder: Path, config: Config) -> None:
    """A run may use an empty folder, its own, or one whose run died before it had anything to keep."""
    if _has_work(folder) and not _is_same_run(folder, config):
        state = "a finished" if (folder / MODEL_FILE).exists() else "an unfinished"
        raise InputError(f"{folder}: holds {state} run with other settings; choose another run_dir")
    if not (_is_ours(folder / SETTINGS_FILE) or is_unused(folder)):
        raise InputError(f"{folder}: is not an empty folder; choose another run_dir")


def require_same_data(folder: Path, key: str) -> None:
    if _has_work(folder) and not ((folder / KEY_FILE).exists() and read_text(folder / KEY_FILE) == key):
        raise InputError(f"{folder}: holds a run on annotations or features that have changed; choose another run_dir")


def interrupted_twin(config: Config) -> Path | None:
    """The newest folder beside `run_dir` in which a run with these settings stopped short."""
    for checkpoint in sorted(Path(config.run_dir).parent.glob(f"*/{CHECKPOINT_FILE}"), reverse=True):
        if _is_same_run(folder := checkpoint.parent, config) and not (folder / MODEL_FILE).exists():
            with suppress(Timeout), FileLock(folder / LOCK_FILE, timeout=0):
                return folder
    return None


@contextmanager
def claim(folder: Path, config: Config, data_key: str) -> Iterator[None]:
    """Hold the folder against other processes, with the run's settings written into it."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(folder / LOCK_FILE, timeout=0))
        except Timeout as error:
            raise InputError(f"{folder}: another run is training here; choose another run_dir") from error
        require_free(folder, config)
        require_same_data(folder, data_key)
        if (folder / MODEL_FILE).exists():
            raise InputError(f"{folder}: another process has just finished this run")
        for leftover in folder.glob(TEMPORARY_PATTERN):
            leftover.unlink()
        write_text(folder / SETTINGS_FILE, _settings(config))
        write_text(folder / KEY_FILE, data_key)
        yield


def _settings(config: Config) -> str:
    """A config that repeats the run from any working directory."""
    values = asdict(config)
    del values["run_dir"]
    dataset, text = values["dataset"], values["text"]
    dataset["features"] = list(map(str, config.dataset.feature_paths))
    paths = [(dataset, key) for key in ("root", "videos", "transcripts", "encoder", "weights")]
    for section, key in (*paths, (text, "glove"), (text, "model"), (values, "init_from"), (values["search"], "human")):
        named = key == "encoder" and "/" not in (section[key] or "")
        if section[key] and not named and (path := Path(section[key]).expanduser()).exists():
            section[key] = str(path.absolute())
    # Every value is final, so none may be read as an interpolation.
    literal = json.loads(json.dumps(values).replace("${", r"\\${"))
    return HEADING + OmegaConf.to_yaml({"defaults": ["base", {"family": config.model.name}, "_self_"], **literal})
