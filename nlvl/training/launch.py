"""Hydra's side of `nlvl train`: overrides in, one run or a sweep out."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from feature_extraction.errors import InputError
from nlvl.runs import describe
from nlvl.training import config, run


def compose(overrides: Sequence[str] = (), **paths: Path) -> config.Config:
    """The typed config for `overrides`. `root` and `run_dir` may be given as paths, which Hydra never parses."""
    config.register()
    with hydra.initialize_config_module("nlvl.conf", version_base="1.3"):
        values = hydra.compose("config", [*(["dataset.root=."] if "root" in paths else []), *overrides])
        typed = cast(config.Config, OmegaConf.to_object(values))
    typed.dataset.root = str(paths.get("root", typed.dataset.root))
    typed.run_dir = str(paths.get("run_dir", typed.run_dir))
    return typed


def launch(arguments: Sequence[str]) -> list[dict[str, Any]]:
    """Run Hydra's command line, and return the summaries of the runs made in this process."""
    summaries = []

    @hydra.main(config_path="pkg://nlvl.conf", config_name="config", version_base="1.3")
    def job(values: DictConfig) -> None:
        typed = cast(config.Config, OmegaConf.to_object(values))
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            typed.run_dir = HydraConfig.get().runtime.output_dir
        summaries.append(run.train(typed))

    config.register()
    # Hydra reads its arguments from `sys.argv`, and prints errors itself unless this variable is set.
    with (
        patch.object(sys, "argv", ["nlvl train", *_with_earlier_model(arguments)]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        try:
            job()
        except MissingMandatoryValue as error:
            raise InputError(f"{error.full_key} is not set; add {error.full_key}=... to the command") from error
        except OverrideParseException as error:
            example = "\"key='a, b'\""
            raise InputError(
                f"cannot read {error.override!r}; write key=value, quoting odd text as {example}"
            ) from error
        except (HydraException, OmegaConfBaseException) as error:
            message = str(error).partition("Config search path")[0].partition("    full_key")[0].strip()
            cause = str(error.__cause__ or "").partition("\n")[0]
            raise InputError(f"{message}\n{cause}".strip()) from error
    return summaries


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
    if given.get("model", name := plain.pop("name", None)) != name:
        return list(arguments)
    inherited = {"model": name} | {f"model.{key}": value for key, value in plain.items()}
    at = arguments.index(f"init_from={given['init_from']}")
    return [
        *arguments[:at],
        *(f"{key}={value}" for key, value in inherited.items() if key not in given),
        *arguments[at:],
    ]
