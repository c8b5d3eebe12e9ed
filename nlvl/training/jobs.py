"""Running jobs through Hydra, here or on whatever its launcher reaches."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from feature_extraction.errors import InputError
from feature_extraction.files import write_text

HYDRA_VERSION = "1.3"


def run_jobs(
    config_name: str,
    arguments: Sequence[str],
    job: Callable[[DictConfig], Any],
    environment: Mapping[str, str] | None = None,
) -> list[Any]:
    """Run Hydra's command line.

    Args:
        config_name: A file of conf/.
        arguments: Hydra's overrides and options.
        job: Called with each composed config. Its result must be JSON.
        environment: Variables to set meanwhile.

    Returns:
        What each job gave, as far as the jobs share this machine's temporary folder.

    Raises:
        InputError: If Hydra refuses the arguments.
    """
    with tempfile.TemporaryDirectory() as results:

        def reporting_job(values: DictConfig) -> None:
            result = job(values)
            hydra_config = HydraConfig.get()
            number = hydra_config.job.num if hydra_config.mode == RunMode.MULTIRUN else 0
            if Path(results).is_dir():
                write_text(Path(results, f"{number:09}.json"), json.dumps(result))

        # Hydra reads its arguments from `sys.argv`, and prints errors itself unless this variable is set.
        variables = {"HYDRA_FULL_ERROR": "1", **(environment or {})}
        with _as_command(["nlvl", *arguments], variables), explaining_hydra_errors():
            hydra.main("pkg://nlvl.conf", config_name, version_base=HYDRA_VERSION)(reporting_job)()
        return [json.loads(path.read_text()) for path in sorted(Path(results).iterdir())]


@contextmanager
def _as_command(argv: list[str], variables: Mapping[str, str]) -> Iterator[None]:
    """Have these arguments and environment variables for a while."""
    previous_argv = sys.argv
    previous_variables = {name: os.environ[name] for name in variables if name in os.environ}
    sys.argv = argv
    os.environ.update(variables)
    try:
        yield
    finally:
        sys.argv = previous_argv
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous_variables)


@contextmanager
def explaining_hydra_errors() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's errors into messages.

    Yields:
        Nothing.

    Raises:
        InputError: In place of such an error.
    """
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is not set; add {error.full_key}=... to the command") from error
    except OverrideParseException as error:
        example = "\"key='a, b'\""
        raise InputError(f"cannot read {error.override!r}; write key=value, quoting odd text as {example}") from error
    except (HydraException, OmegaConfBaseException) as error:
        message, _, _ = str(error).partition("Config search path")
        message, _, _ = message.partition("    full_key")
        cause, _, _ = str(error.__cause__ or "").partition("\n")
        raise InputError(f"{message.strip()}\n{cause}".strip()) from error
