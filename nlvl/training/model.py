"""The model that a run starts from: a new one, or an earlier run's."""

from dataclasses import asdict, replace

import numpy as np
import torch

from feature_extraction.errors import InputError
from nlvl.data.statistics import sample_videos
from nlvl.inference.model_folder import Model, lazy_encoder
from nlvl.models import build_network, network_type
from nlvl.models.network import Shape
from nlvl.models.queries import SentenceVector, TextShape, WordEmbedding
from nlvl.models.s2vt import S2VTSettings
from nlvl.models.scorer import PlusSettings
from nlvl.models.steps import StepsSettings
from nlvl.models.vslnet import VSLNetSettings
from nlvl.models.zero_shot import ZeroShot
from nlvl.training.captions import CaptionRecipe
from nlvl.training.config import Config
from nlvl.training.dataset import Dataset
from nlvl.training.plus import PlusRecipe
from nlvl.training.published import PublishedRecipe
from nlvl.training.recipe import Recipe
from nlvl.training.steps import StepRecipe
from nlvl.training.text import build_text

RECIPES: dict[type, type[Recipe]] = {
    VSLNetSettings: PublishedRecipe,
    PlusSettings: PlusRecipe,
    StepsSettings: StepRecipe,
    S2VTSettings: CaptionRecipe,
}


def _shape(config: Config, data: Dataset, text: TextShape) -> Shape:
    return replace(RECIPES[type(config.model)].shape(config.model, data, text), budgeted=config.search.budgeted)


def new_model(config: Config, data: Dataset, device: torch.device) -> Model:
    family, encoder, made = (
        RECIPES[type(config.model)],
        lazy_encoder(data.feature_record, device),
        data.features.provenance,
    )
    has_tower = family is PlusRecipe and len(made) == 1 and made[0].is_clip_family
    text, text_shape, vectors = build_text(
        config.text,
        "tower" if has_tower else family.default_text,
        family.texts(config.model, data),
        network_type(config.model).takes_sentences,
        device,
        encoder if has_tower else None,
    )
    shape = _shape(config, data, text_shape)
    network = build_network(config.model, shape)
    for module in network.modules():
        if vectors is None:
            break
        if isinstance(module, ZeroShot):
            module.background.data.copy_(vectors)
        elif isinstance(module, WordEmbedding | SentenceVector) and text_shape.kind == "glove":
            module.vectors.data.copy_(vectors)
    return Model(config.model, shape, network.to(device), text, data.feature_record, encoder)


def continued_model(earlier: Model, config: Config, data: Dataset) -> Model:
    """The earlier run's weights and query encoder in a new network of this run's settings."""
    earlier.features.require_same_provenance(data.features.provenance, str(data.features))
    if data.width != earlier.shape.feature_width or config.dataset.normalize != earlier.features.normalize:
        raise InputError(
            f"{config.init_from} was trained on features {earlier.shape.feature_width} wide with dataset.normalize="
            f"{earlier.features.normalize}; these are {data.width} wide with {config.dataset.normalize}"
        )
    if earlier.features.statistics and not earlier.features.has_same_provenance(data.features.provenance):
        sample = [data.features.read(video) for video in sample_videos(data.train)]
        if difference := earlier.features.statistics.difference(np.concatenate(sample)):
            raise InputError(
                f"{data.features}: not the kind of features that {config.init_from} was trained on; {difference}. "
                "Make them in the same way, or leave out init_from"
            )
    mismatch = InputError(f"{config.init_from} has another architecture: {asdict(earlier.settings)}")
    if config.model.name != earlier.settings.name:
        raise mismatch
    shape = _shape(config, data, earlier.shape.text)
    scorers = getattr(config.model, "scorers", None) or earlier.shape.scorers
    shape = replace(
        shape, scorers=scorers, frugal=earlier.shape.frugal, budgeted=shape.budgeted or earlier.shape.budgeted
    )
    network = build_network(config.model, shape)
    # A localizer that is to learn about budgets only now starts with those weights at zero.
    added = {name: value for name, value in network.state_dict().items() if "from_gaps" in name}
    try:
        network.load_state_dict(added | earlier.network.state_dict())
    except RuntimeError as error:
        raise mismatch from error
    record = data.feature_record
    record = replace(record, provenance=earlier.features.provenance) if shape.text.kind == "tower" else record
    return Model(config.model, shape, network.to(earlier.device), earlier.text, record, earlier.encoder)
