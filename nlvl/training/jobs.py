"""Running jobs through Hydra, here or on whatever its launcher reaches."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from feature_extraction.errors import InputError
from feature_extraction.files import write_text


def run_jobs(config_name: str, arguments: Sequence[str], job: Callable[[DictConfig], Any]) -> list[Any]:
    """Run Hydra's command line, and return what each job gave, as far as the jobs share a temporary folder."""
    with tempfile.TemporaryDirectory() as results:

        def reporting(values: DictConfig) -> None:
            result = job(values)
            number = HydraConfig.get().job.num if HydraConfig.get().mode == RunMode.MULTIRUN else 0
            if Path(results).is_dir():
                write_text(Path(results, f"{number:09}.json"), json.dumps(result))

        # Hydra reads its arguments from `sys.argv`, and prints errors itself unless this variable is set.
        with (
            patch.object(sys, "argv", ["nlvl", *arguments]),
            patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
            explained(),
        ):
            hydra.main("pkg://nlvl.conf", config_name, version_base="1.3")(reporting)()
        return [json.loads(path.read_text()) for path in sorted(Path(results).iterdir())]


@contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's errors into messages."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is not set; add {error.full_key}=... to the command") from error
    except OverrideParseException as error:
        example = "\"key='a, b'\""
        raise InputError(f"cannot read {error.override!r}; write key=value, quoting odd text as {example}") from error
    except (HydraException, OmegaConfBaseException) as error:
        message = str(error).partition("Config search path")[0].partition("    full_key")[0].strip()
        cause = str(error.__cause__ or "").partition("\n")[0]
        raise InputError(f"{message}\n{cause}".strip()) from error
