"""A run's settings.yaml: writing it, and telling whether a config is the same run."""

import inspect
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from feature_extraction.encoders.protocol import ENCODERS
from feature_extraction.files import read_text, write_text
from nlvl.models.base import MODELS
from nlvl.training.config import Config, default_settings
from nlvl.training.sections import as_written, default_section, escape, resolve

SETTINGS_FILE = "settings.yaml"
HEADING = "# Repeat this run with: nlvl train --config-dir THIS_FOLDER --config-name settings\n"

_TRAINER_ARGUMENTS = inspect.signature(pl.Trainer).parameters
# Settings that may be a path, and are saved as an absolute one if they are.
_PATHS = (
    "dataset.root",
    "dataset.videos",
    "dataset.transcripts",
    "dataset.encoder",
    "dataset.weights",
    "text.glove",
    "text.model",
    "search.human",
    "init_from",
)
# Settings that leave the weights as they are, and so may change between a run and its resumption.
_INCIDENTAL = (
    "run_dir",
    "logger",
    "trainer.logger",
    "trainer.log_every_n_steps",
    "trainer.enable_progress_bar",
    "trainer.enable_model_summary",
    "dataset.memory_gb",
    "dataset.workers",
)


def write_settings(folder: Path, config: Config) -> None:
    """Save a config that repeats the run from any working directory.

    Args:
        folder: The run's.
        config: Its settings.
    """
    defaults = ["base", {"family": config.model.name}, "_self_"]
    write_text(folder / SETTINGS_FILE, HEADING + OmegaConf.to_yaml({"defaults": defaults} | _portable(config)))


def has_settings(folder: Path) -> bool:
    """Tell whether a folder is a run's.

    Args:
        folder: Any path.

    Returns:
        True if it has a settings.yaml that `write_settings` wrote.
    """
    path = folder / SETTINGS_FILE
    return path.is_file() and path.read_bytes().startswith(HEADING.strip().encode())


def is_same_run(folder: Path, config: Config) -> bool:
    """Compare the values that the weights depend on.

    A setting that is newer than the saved run counts as having had its default, and one that is gone is ignored.

    Args:
        folder: A run's.
        config: The settings of the command being run.

    Returns:
        Whether that command would train the same model.
    """
    if not has_settings(folder):
        return False
    try:
        saved = as_written(OmegaConf.create(read_text(folder / SETTINGS_FILE)))
        # The round trip gives tuples, enums and the like the form that they have in the file.
        wanted = as_written(OmegaConf.create(OmegaConf.to_yaml(_portable(config))))
        defaults = Config(model=default_settings(MODELS.get(config.model.name)))
        return _essential(saved, defaults) == _essential(wanted, defaults)
    except (yaml.YAMLError, OmegaConfBaseException, TypeError, AttributeError):
        return False


def _portable(config: Config) -> dict[str, Any]:
    values = config.to_hydra()
    del values["run_dir"]
    # A key that was removed is spelled out, or it would be taken for one that is newer than the run.
    for name, ours in default_section("trainer").items():
        values["trainer"].setdefault(name, None if ours is None else _TRAINER_ARGUMENTS[name].default)
    values["dataset"]["features"] = escape(config.dataset.feature_paths)
    plain = asdict(config)
    for key in _PATHS:
        section, name = _locate(plain, key)
        given = section[name]
        is_registered_name = key == "dataset.encoder" and given and ENCODERS.find(given)
        is_switch = key == "dataset.transcripts" and not config.dataset.uses_transcripts
        if given and not (is_registered_name or is_switch) and Path(given).expanduser().exists():
            section, name = _locate(values, key)
            section[name] = escape(Path(given).expanduser().absolute())
    return values


def _locate(values: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The section that holds a dotted key, and the key's last part."""
    section, _, name = key.rpartition(".")
    return values[section] if section else values, name


def _essential(values: dict[str, Any], defaults: Config) -> dict[str, Any]:
    complete = _complete(values, defaults)
    trainer = defaults.trainer | complete["trainer"]
    complete["trainer"] = {name: trainer.get(name, argument.default) for name, argument in _TRAINER_ARGUMENTS.items()}
    context = complete | {"run_dir": ""}
    complete |= {name: resolve(context, name) for name in ("optimizer", "scheduler")}
    for key in _INCIDENTAL:
        section, name = _locate(complete, key)
        section.pop(name, None)
    return complete


def _complete(values: dict[str, Any], defaults: Any) -> dict[str, Any]:
    """Each field of a dataclass, from `values` if they have it and otherwise from the instance `defaults`."""
    complete = {}
    for field in fields(defaults):
        default = getattr(defaults, field.name)
        if is_dataclass(default):
            complete[field.name] = _complete(values.get(field.name, {}), default)
        else:
            complete[field.name] = values.get(field.name, list(default) if isinstance(default, tuple) else default)
    return complete
