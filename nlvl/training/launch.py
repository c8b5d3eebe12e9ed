"""Hydra's side of `nlvl train`: overrides in, one run or a sweep out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from feature_extraction.files import read_text
from nlvl.inference.model_folder import MODEL_FILE, describe
from nlvl.training import config, run
from nlvl.training.folder import SETTINGS_FILE, interrupted_twin
from nlvl.training.jobs import explained, run_jobs


def compose(overrides: Sequence[str] = (), **paths: Path) -> config.Config:
    """The typed config for `overrides`. `root` and `run_dir` may be given as paths, which Hydra never parses."""
    config.register()
    with hydra.initialize_config_module("nlvl.conf", version_base="1.3"):
        values = hydra.compose("config", [*(["dataset.root=."] if "root" in paths else []), *overrides])
        typed = config.typed_config(values)
    typed.dataset.root = str(paths.get("root", typed.dataset.root))
    typed.run_dir = str(paths.get("run_dir", typed.run_dir))
    return typed


def variant_of(earlier: Path, name: str, *overrides: str) -> Path:
    """A run on the same data and splits as an earlier one, in a folder inside it. It is trained the first time."""
    if not (folder := earlier / "variants" / name).joinpath(MODEL_FILE).exists():
        saved = OmegaConf.merge(config.DatasetConfig, OmegaConf.create(read_text(earlier / SETTINGS_FILE)).dataset)
        typed = compose(["trainer.enable_progress_bar=false", *overrides], root=earlier, run_dir=folder)
        typed.dataset = cast(config.DatasetConfig, OmegaConf.to_object(saved))
        run.train(typed)
    return folder


def _train(values: DictConfig) -> dict[str, Any]:
    typed, hydra_config = config.typed_config(values), HydraConfig.get()
    if hydra_config.mode == RunMode.MULTIRUN:
        typed.run_dir = hydra_config.runtime.output_dir
    elif OmegaConf.is_interpolation(values, "run_dir"):
        # The default folder is named after the time, so the same command would not find its own run again.
        typed.run_dir = str(interrupted_twin(typed) or typed.run_dir)
    return run.train(typed)


def launch(arguments: Sequence[str]) -> list[dict[str, Any]]:
    """The summaries of the runs that `nlvl train` with these arguments makes."""
    config.register()
    return run_jobs("config", _with_earlier_model(arguments), _train)


def _with_earlier_model(arguments: Sequence[str]) -> list[str]:
    """Fine-tuning starts from the earlier run's model settings, which later overrides may change."""
    given = dict(argument.partition("=")[::2] for argument in arguments)
    earlier = Path(given.get("init_from", "").strip("'\"")).expanduser()
    if "init_from" not in given or not earlier.is_dir():
        return list(arguments)
    settings = describe(earlier)["model"]
    plain = {
        key: value
        for key, value in settings.items()
        if value is not None and f"{key}{value}".replace(".", "").isidentifier()
    }
    name = plain.pop("name", None)
    with explained():
        chosen = (
            compose([f"experiment={given['experiment']}"], root=earlier).model.name if "experiment" in given else name
        )
    if given.get("model", chosen) != name:
        return list(arguments)
    inherited = {"model": name} | {f"model.{key}": value for key, value in plain.items()}
    at = arguments.index(f"init_from={given['init_from']}")
    return [
        *arguments[:at],
        *(f"{key}={value}" for key, value in inherited.items() if key not in given),
        *arguments[at:],
    ]
