"""One training run, from a config to a finished model folder."""

import json
import logging
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from feature_extraction.errors import InputError
from feature_extraction.files import read_text, write_text
from nlvl.data.cache import TensorCache
from nlvl.data.records import parse_json
from nlvl.runs import MODEL_FILE
from nlvl.training.config import Config
from nlvl.training.dataset import load_dataset
from nlvl.training.devices import companions
from nlvl.training.fit import build_trainer, fit
from nlvl.training.folder import CHECKPOINT_FILE, SUMMARY_FILE, claim, require_free, require_same_data
from nlvl.training.model import RECIPES, earlier_model, new_model
from nlvl.training.policies import fit_policies
from nlvl.training.recipe import Recipe

log = logging.getLogger(__name__)


def train(config: Config) -> dict[str, Any]:
    """Train into `config.run_dir`, going on from where the same run stopped, and return its summary."""
    folder = Path(config.run_dir).expanduser()
    trainer = build_trainer(config.trainer)
    device = trainer.strategy.root_device
    if not trainer.is_global_zero:
        if not (folder / MODEL_FILE).exists():
            fit(config, prepare(config, device), folder)
        return {}
    require_free(folder, config)
    if (folder / MODEL_FILE).exists():
        require_same_data(folder, load_dataset(config.dataset).key)
        log.info("%s: this run is finished already", folder)
        return parse_json(read_text(folder / SUMMARY_FILE), folder / SUMMARY_FILE) | {"run": str(folder)}
    began = time.perf_counter()
    recipe = prepare(config, device)
    prepared = time.perf_counter() - began
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    if trainer.num_nodes > 1 and not (cluster and cluster.creates_processes_externally):
        raise InputError("several nodes need a launcher that starts each process, such as srun or torchrun")
    with claim(folder, config, recipe.data.key):
        ours = trainer.num_devices if cluster and not cluster.creates_processes_externally else 1
        with companions(ours, device, partial(train, config)):
            progress = fit(config, recipe, folder)
        if progress.best and not (progress.chosen and progress.chosen["epoch"]):
            log.info("Validation shows no clear gain over zero-shot, so the model keeps the zero-shot answers")
        recipe.finish()
        fit_policies(config, recipe)
        summary = {
            "run": str(folder),
            "model": config.model.name,
            "metric": recipe.metric,
            "train_rows": len(recipe.data.train),
            "left_out": recipe.data.left_out,
            "epochs": progress.epochs,
            "prepare_s": prepared,
            "training_s": progress.seconds,
            "val": progress.chosen or (progress.curve[-1] if progress.curve else None),
            "curve": progress.curve,
        }
        recipe.data.record.save(folder)
        write_text(folder / SUMMARY_FILE, json.dumps(summary))
        recipe.model.save(folder)
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    return summary


def prepare(config: Config, device: torch.device) -> Recipe:
    """Everything that comes before the first step: the data, the model and its batches."""
    data = load_dataset(config.dataset)
    torch.manual_seed(config.seed)
    model, inherited = (
        earlier_model(config, data, device) if config.init_from else (new_model(config, data, device), [])
    )
    data = replace(data, record=replace(data.record, inherited=inherited))
    if model.network.task == "locate":
        model.text.preload(data.queries)
    recipe = RECIPES[type(config.model)](config.recipe, model, data, TensorCache(config.dataset.memory_gb * 2**30))
    recipe.prepare(fine_tuning=bool(config.init_from))
    recipe.fill_cache()
    return recipe
