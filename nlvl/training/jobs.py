"""Running jobs through Hydra, here or on whatever its launcher reaches."""

import json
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
from nlvl.training.environment import environment_variables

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
        InputError: If Hydra refuses the arguments, or a job raises one.
    """
    refusals = []
    with tempfile.TemporaryDirectory() as results:

        def reporting_job(values: DictConfig) -> None:
            hydra_config = HydraConfig.get()
            is_sweep = hydra_config.mode == RunMode.MULTIRUN
            try:
                result = job(values)
            except InputError as error:
                # Hydra would first print the failed job's overrides, which is of use only in a sweep.
                if is_sweep:
                    raise
                refusals.append(error)
                return
            number = hydra_config.job.num if is_sweep else 0
            if Path(results).is_dir():
                write_text(Path(results, f"{number:09}.json"), json.dumps(result))

        # Hydra reads its arguments from `sys.argv`, and prints errors itself unless this variable is set.
        variables = {"HYDRA_FULL_ERROR": "1", **(environment or {})}
        with _arguments(["nlvl", *arguments]), environment_variables(variables), explaining_hydra_errors():
            hydra.main("pkg://nlvl.conf", config_name, version_base=HYDRA_VERSION)(reporting_job)()
        if refusals:
            raise refusals[0]
        return [json.loads(path.read_text()) for path in sorted(Path(results).iterdir())]


@contextmanager
def _arguments(argv: list[str]) -> Iterator[None]:
    previous = sys.argv
    sys.argv = argv
    try:
        yield
    finally:
        sys.argv = previous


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
