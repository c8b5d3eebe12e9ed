"""Pretrained transformers models, by hub name or folder. No code that comes with one is ever run."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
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
# The commit at which each default model is loaded. Stores and runs are tied to the weights that made their features,
# so an upload by a model's authors must not change what its name means here.
REVISIONS = {
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "microsoft/xclip-base-patch32": "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}


def model_folder(source: str) -> Path:
    """The folder that holds the model, downloading it if need be. One that is already here needs no network."""
    if (folder := Path(source).expanduser()).is_dir():
        folder = folder.absolute()
    else:
        from huggingface_hub import snapshot_download

        snapshot = partial(snapshot_download, source, revision=REVISIONS.get(source), allow_patterns=FILES)
        with suppress(OSError, ValueError):
            folder = Path(snapshot(local_files_only=True))
        if not any(folder.glob("*.safetensors")):
            try:
                folder = Path(snapshot())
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
    if source in REVISIONS:
        source = model_folder(str(source))
    if kind == "AutoModel":
        safe = isinstance(source, Path) or None
        options = {"use_safetensors": safe, "attn_implementation": "eager", "dtype": torch.float32} | options
    try:
        return getattr(transformers, kind).from_pretrained(source, trust_remote_code=False, **options)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the model {source}: {cause}") from error
    except ImportError as error:
        # The first sentence names the library. The rest is a page of general advice.
        cause = " ".join(str(error).split()).partition(". ")[0]
        raise InputError(f"cannot load the model {source}: {cause}. Install that library with pip") from error


def load_tokenizer(source: str | Path) -> Any:
    """The tokenizer of a model, by hub name or folder."""
    tokenizer = load_pretrained("AutoTokenizer", source)
    # Where the files are missing, transformers makes up a tokenizer to which every word is unknown.
    # It holds the special tokens, and for some models the mark for a space.
    if tokenizer.vocab_size <= len(tokenizer.all_special_tokens) + 1:
        raise InputError(f"{source}: its tokenizer has no vocabulary; put the model's tokenizer files in its folder")
    return tokenizer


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
