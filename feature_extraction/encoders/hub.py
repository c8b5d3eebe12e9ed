"""Pretrained transformers models, by hub name or folder. No code that comes with one is ever run."""

from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from tqdm import tqdm

from feature_extraction.errors import InputError

FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
TOKENS_PER_BATCH = 1024


def model_folder(source: str) -> Path:
    """The folder that holds the model, downloading it if need be. One that is already here needs no network."""
    if (folder := Path(source).expanduser()).is_dir():
        folder = folder.absolute()
    else:
        from huggingface_hub import snapshot_download

        with suppress(OSError, ValueError):
            folder = Path(snapshot_download(source, allow_patterns=FILES, local_files_only=True))
        if not any(folder.glob("*.safetensors")):
            try:
                folder = Path(snapshot_download(source, allow_patterns=FILES))
            except Exception as error:  # The client raises its HTTP library's errors as well as its own.
                cause = str(error).strip().partition("\n")[0]
                raise InputError(f"{source}: neither a folder nor a model that could be fetched ({cause})") from error
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"{source}: has no .safetensors weights")
    return folder


def load_pretrained(kind: str, source: str | Path, **options: Any) -> Any:
    """`kind` is AutoModel or AutoTokenizer. A model's attention is named, so that no config can name one to fetch."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if kind == "AutoModel":
        safe = isinstance(source, Path) or None
        options = {"use_safetensors": safe, "attn_implementation": "eager", "dtype": torch.float32} | options
    try:
        return getattr(transformers, kind).from_pretrained(source, trust_remote_code=False, **options)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the model {source}: {cause}") from error


def in_equal_batches(ids: list[list[int]], run: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """`run` on each sentence's token ids. Only sentences of equal length share a batch, so nothing is padded."""
    done: dict[int, Tensor] = {}
    order = sorted(range(len(ids)), key=lambda index: len(ids[index]))
    with tqdm(total=len(ids), desc="Encoding sentences", delay=2, leave=False, disable=None) as progress:
        for length, group in groupby(order, key=lambda index: len(ids[index])):
            for part in torch.tensor(list(group)).split(max(1, TOKENS_PER_BATCH // length)):
                done |= zip(part.tolist(), run(torch.tensor([ids[index] for index in part.tolist()])).cpu())
                progress.update(len(part))
    return [done[index] for index in range(len(ids))]
