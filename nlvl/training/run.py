"""One training run, from a config to a finished model folder."""

import json
import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from feature_extraction.errors import InputError
from feature_extraction.files import read_text, write_text
from nlvl.data.data_record import DATA_FILE, DataRecord
from nlvl.data.parsing import parse_json
from nlvl.data.records import Annotation
from nlvl.evaluation.localization import predict
from nlvl.inference.localizer import Localizer
from nlvl.inference.model_folder import MODEL_FILE, Model, describe
from nlvl.inference.outputs import Video
from nlvl.scoring.metrics import per_query
from nlvl.training.config import Config
from nlvl.training.dataset import Dataset, load_dataset
from nlvl.training.devices import companions
from nlvl.training.fit import build_trainer, fit
from nlvl.training.folder import CHECKPOINT_FILE, SUMMARY_FILE, claim, require_free, require_same_data
from nlvl.training.model import RECIPES, continued_model, new_model
from nlvl.training.policies import fit_policies
from nlvl.training.recipe import Recipe
from nlvl.training.starting_point import gain_needed, too_little_to_judge
from nlvl.training.task import Progress
from nlvl.training.tensor_cache import TensorCache

log = logging.getLogger(__name__)


def train(config: Config) -> dict[str, Any]:
    """Train into `config.run_dir`, going on from where the same run stopped, and return its summary."""
    folder = Path(config.run_dir).expanduser()
    trainer = build_trainer(config.trainer)
    device = trainer.strategy.root_device
    if not trainer.is_global_zero:
        if not (folder / MODEL_FILE).exists() and not _reason_not_to_train(recipe := prepare(config, device)):
            fit(config, recipe, folder)
        return {}
    require_free(folder, config)
    if (folder / MODEL_FILE).exists():
        require_same_data(folder, _load_data(config).key)
        log.info("%s: this run is finished already", folder)
        return parse_json(read_text(folder / SUMMARY_FILE), folder / SUMMARY_FILE) | {"run": str(folder)}
    began = time.perf_counter()
    recipe = prepare(config, device)
    prepared = time.perf_counter() - began
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    if trainer.num_nodes > 1 and not (cluster and cluster.creates_processes_externally):
        raise InputError("several nodes need a launcher that starts each process, such as srun or torchrun")
    with claim(folder, config, recipe.data.key):
        progress = Progress()
        if not (reason := _reason_not_to_train(recipe)):
            ours = trainer.num_devices if cluster and not cluster.creates_processes_externally else 1
            with companions(ours, device, partial(train, config)):
                progress = fit(config, recipe, folder)
        model = _choose_model(config, recipe, progress, reason)
        fit_policies(config, recipe)
        model.policies |= recipe.model.policies
        summary = {
            "run": str(folder),
            "model": config.model.name,
            "metric": recipe.metric,
            "train_rows": len(recipe.data.train),
            "left_out": recipe.data.left_out,
            "epochs": progress.epochs,
            "kept": "trained" if model is recipe.model else "init_from" if config.init_from else "zero_shot",
            "prepare_s": prepared,
            "training_s": progress.seconds,
            "val": progress.chosen or (progress.curve[-1] if progress.curve else None),
            "curve": progress.curve,
        }
        recipe.data.record.save(folder)
        write_text(folder / SUMMARY_FILE, json.dumps(summary))
        model.save(folder)
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    return summary


def _reason_not_to_train(recipe: Recipe) -> str | None:
    return too_little_to_judge(recipe.data.val) if recipe.start else None


def _choose_model(config: Config, recipe: Recipe, progress: Progress, untrained_because: str | None) -> Model:
    """The trained model, finished; or the starting one, unless validation shows that training has beaten it."""
    if recipe.start is None:
        recipe.finish()
        return recipe.model
    val = recipe.data.val
    kept = f"the answers of {config.init_from}" if config.init_from else "the zero-shot answers"
    before = _validation_figures(recipe.start, recipe) if val else {}
    if val:
        means = {name: float(values.mean()) for name, values in before.items()}
        progress.curve.insert(0, {"epoch": 0, "time": time.time(), **means})
    if untrained_because:
        log.warning(
            "Nothing was trained, and the model keeps %s: %s. Label more videos, or hold out more (dataset.held_out); "
            "dataset.train_on_all=true trains without that check",
            kept,
            untrained_because,
        )
        return recipe.start
    gains = _validation_figures(recipe.model, recipe)[recipe.metric] - before[recipe.metric]
    needed = gain_needed(gains, [row.video for row in val])
    if gains.mean() > needed:
        recipe.finish()
        return recipe.model
    log.warning(
        "The model keeps %s: training changed validation mIoU by %+.1f, and it takes %+.1f to rule out chance",
        kept,
        gains.mean(),
        needed,
    )
    progress.chosen = progress.curve[0]
    return recipe.start


def _validation_figures(model: Model, recipe: Recipe) -> dict[str, np.ndarray]:
    """Each metric for each validation query."""
    localizer = Localizer(model)
    data = recipe.data

    def video_of(row: Annotation) -> Video:
        return localizer.encode_from(data.features, row.video, row.duration, trust=True)

    return per_query(data.val, predict(localizer, data.val, video_of))


def _load_data(config: Config) -> Dataset:
    earlier = Path(config.init_from).expanduser() if config.init_from else None
    return load_dataset(
        config.dataset, DataRecord.load(earlier) if earlier and (earlier / DATA_FILE).exists() else None
    )


def prepare(config: Config, device: torch.device) -> Recipe:
    """Everything that comes before the first step: the data, the model and its batches."""
    if config.init_from:
        describe(Path(config.init_from).expanduser())
    data = _load_data(config)
    torch.manual_seed(config.seed)
    earlier = Model.load(Path(config.init_from).expanduser(), device) if config.init_from else None
    model = continued_model(earlier, config, data) if earlier else new_model(config, data, device)
    if model.network.task == "locate":
        model.text.preload(data.queries)
    recipe = RECIPES[type(config.model)](config.recipe, model, data, TensorCache(config.dataset.memory_gb * 2**30))
    recipe.prepare(fine_tuning=bool(earlier))
    if model.shape.text.kind == "tower" and not (config.dataset.train_on_all or config.model.blind):
        recipe.start = earlier or model.as_zero_shot()
    recipe.fill_cache()
    return recipe
