"""One training run, from a config to a finished model folder."""

import json
import logging
import time
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from feature_extraction.errors import InputError
from feature_extraction.files import write_text
from nlvl.data.cache import TensorCache
from nlvl.localizer import default_device
from nlvl.models import build_network, network_type
from nlvl.models.queries import SentenceVector, WordEmbedding
from nlvl.models.scorer import PlusSettings
from nlvl.models.vslnet import VSLNetSettings
from nlvl.runs import Model
from nlvl.training.config import Config
from nlvl.training.dataset import Dataset, load_dataset
from nlvl.training.folder import claim, require_free
from nlvl.training.plus import PlusRecipe
from nlvl.training.published import PublishedRecipe
from nlvl.training.recipe import Recipe
from nlvl.training.task import SpanTask
from nlvl.training.text import build_text

RECIPES: dict[type, type[Recipe]] = {VSLNetSettings: PublishedRecipe, PlusSettings: PlusRecipe}
SUMMARY_FILE = "summary.json"
VALIDATIONS = 10


def train(config: Config) -> dict[str, Any]:
    """Train into `config.run_dir`, and return the run's summary."""
    folder = Path(config.run_dir).expanduser()
    require_free(folder)
    if not 0 <= config.seed < 2**32:
        raise InputError("seed must be between 0 and 4294967295")
    device = _trainer(config.trainer, logger=False).strategy.root_device
    began = time.perf_counter()
    recipe = prepare(config, device)
    prepared = time.perf_counter() - began
    with claim(folder, config):
        task = _fit(config, recipe, folder)
        # Lightning leaves the network on the CPU.
        recipe.model.network.to(device).eval()
        recipe.finish()
        summary = {
            "run": str(folder),
            "model": config.model.name,
            "train_rows": len(recipe.data.train),
            "left_out": recipe.data.left_out,
            "epochs": recipe.epoch,
            "prepare_s": prepared,
            "training_s": task.training_seconds,
            "val": task.chosen or (task.curve[-1] if task.curve else None),
            "curve": task.curve,
        }
        recipe.data.record.save(folder)
        write_text(folder / SUMMARY_FILE, json.dumps(summary))
        recipe.model.save(folder)
    return summary


def _fit(config: Config, recipe: Recipe, folder: Path) -> SpanTask:
    options = dict(config.trainer)
    options["max_epochs"] = options.get("max_epochs") or recipe.default_epochs()
    if options.get("check_val_every_n_epoch") is None:
        options["check_val_every_n_epoch"] = max(1, options["max_epochs"] // VALIDATIONS)
    loggers = [CSVLogger(folder, "logs", ""), TensorBoardLogger(folder, "logs", "", default_hp_metric=False)]
    task = SpanTask(recipe, select=not config.dataset.train_on_all)
    with warnings.catch_warnings():
        # Lightning's advice is about data loaders and logging intervals that are not in use here.
        warnings.filterwarnings("ignore", module=r"pytorch_lightning\.")
        try:
            _trainer(options, logger=loggers).fit(task.train(), recipe, [0] if recipe.data.val else None)
        except MisconfigurationException as error:
            raise InputError(f"trainer: {error}") from error
    return task


def prepare(config: Config, device: torch.device) -> Recipe:
    """Everything that comes before the first step: the data, the model and its batches."""
    data = load_dataset(config.dataset)
    torch.manual_seed(config.seed)
    family = RECIPES[type(config.model)]
    model = _earlier_model(config, data, device) if config.init_from else _new_model(config, family, data, device)
    model.text.preload(data.queries)
    cache = TensorCache(config.dataset.memory_gb * 2**30)
    recipe = family(config.recipe, model, data, cache, config.seed)
    recipe.prepare(fine_tuning=bool(config.init_from))
    recipe.fill_cache()
    return recipe


def _new_model(config: Config, family: type[Recipe], data: Dataset, device: torch.device) -> Model:
    queries, sentences = [row.query for row in data.train], network_type(config.model).takes_sentences
    text, text_shape, vectors = build_text(config.text, family.default_text, queries, sentences, device)
    shape = family.shape(config.model, data, text_shape)
    network = build_network(config.model, shape)
    for module in network.modules():
        if vectors is not None and isinstance(module, WordEmbedding | SentenceVector):
            module.vectors.data.copy_(vectors)
    return Model(config.model, shape, network.to(device), text, data.feature_record)


def _earlier_model(config: Config, data: Dataset, device: torch.device) -> Model:
    """The earlier run's weights and query encoder, in a network built from this run's settings."""
    earlier = Model.load(Path(config.init_from or "").expanduser(), device)
    earlier.features.require(data.features.provenance, str(data.features))
    if data.width != earlier.shape.feature_width or config.dataset.normalize != earlier.features.normalize:
        raise InputError(
            f"{config.init_from} was trained on features {earlier.shape.feature_width} wide with dataset.normalize="
            f"{earlier.features.normalize}; these are {data.width} wide with {config.dataset.normalize}"
        )
    mismatch = InputError(f"{config.init_from} has another architecture: {asdict(earlier.settings)}")
    if config.model.name != earlier.settings.name:
        raise mismatch
    shape = RECIPES[type(config.model)].shape(config.model, data, earlier.shape.text)
    shape = replace(shape, scorers=getattr(config.model, "scorers", None) or earlier.shape.scorers)
    network = build_network(config.model, shape)
    try:
        network.load_state_dict(earlier.network.state_dict())
    except RuntimeError as error:
        raise mismatch from error
    return Model(config.model, shape, network.to(device), earlier.text, data.feature_record)


def _trainer(options: dict[str, Any], logger: Any) -> pl.Trainer:
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    devices = options.get("devices")
    if (len(devices) if isinstance(devices, list) else devices) != 1 or options.get("num_nodes", 1) != 1:
        raise InputError("training runs on one device: trainer.devices must be 1, or a list of one such as [2]")
    if options.get("accelerator") == "auto":
        # Lightning would also pick Apple's MPS, on which nothing here has been tried.
        options = options | {"accelerator": default_device()}
    if (epochs := options.get("max_epochs")) is not None and (not isinstance(epochs, int) or epochs < 1):
        raise InputError(f"trainer.max_epochs is {epochs!r}; it must be a whole number, 1 or more")
    callbacks: list[pl.Callback] = [TQDMProgressBar(refresh_rate=10)] if options.get("enable_progress_bar") else []
    try:
        return pl.Trainer(**{"logger": logger, "callbacks": callbacks, "enable_checkpointing": False} | options)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"trainer: {error}") from error
