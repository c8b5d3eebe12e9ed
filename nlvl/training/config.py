"""The typed schema of `conf/`. Each field is described in docs/training.md."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, cast

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, DictConfig, OmegaConf

from feature_extraction.errors import InputError
from nlvl.data.columns import TableOptions
from nlvl.data.searches import read_searches
from nlvl.models import MODELS
from nlvl.models.scorer import PlusSettings
from nlvl.search import LEARNED


@dataclass
class ColumnsConfig:
    """The user's names for the columns of annotation tables, where they are not recognized."""

    video: str | None = None
    query: str | None = None
    start: str | None = None
    end: str | None = None
    duration: str | None = None
    qid: str | None = None


@dataclass
class DatasetConfig:
    name: str = "custom"
    root: str = MISSING
    features: Any = None
    videos: str | None = None
    encoder: str | None = None
    weights: str | None = None
    transcripts: str | None = None
    normalize: bool = False
    seconds_per_row: float | None = None
    train: str | None = None
    val: str | None = None
    test: str | None = None
    held_out: float = 0.1
    train_on_all: bool = False
    splits_share_videos: bool = False
    columns: ColumnsConfig = field(default_factory=ColumnsConfig)
    fps: float | None = None
    memory_gb: float = 8.0

    def __post_init__(self) -> None:
        if not 0 < self.held_out < 0.5:
            raise InputError("dataset.held_out must be between 0 and 0.5")
        if self.seconds_per_row is not None and self.seconds_per_row <= 0:
            raise InputError("dataset.seconds_per_row must be above zero")

    @property
    def folder(self) -> Path:
        return _absolute(self.root)

    @property
    def video_folder(self) -> Path:
        return _absolute(self.videos or self.root)

    @property
    def feature_paths(self) -> list[Path]:
        given = self.features or self.folder / "features"
        return [_absolute(str(path)) for path in (given if isinstance(given, list) else [given])]

    @property
    def table(self) -> TableOptions:
        return TableOptions({role: name for role, name in vars(self.columns).items() if name}, self.fps)


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()


@dataclass
class TextConfig:
    kind: str = "auto"
    glove: str | None = None
    model: str | None = None
    common_words: int = 20_000
    word_width: int = 300
    character_width: int = 50


@dataclass
class RecipeConfig:
    """What all recipes have, at the published values."""

    lr: float = 1e-4
    warmup: float = 0.0
    beta2: float = 0.999
    weight_decay: float = 0.01
    batch_size: int = 16
    highlight_weight: float = 5.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            above_zero = name in ("lr", "batch_size", "queries_per_video", "blur")
            if not 0 <= value < (1 if name == "beta2" else math.inf) or (above_zero and not value):
                raise InputError(f"recipe.{name} cannot be {value}")


@dataclass
class PublishedRecipeConfig(RecipeConfig):
    queries_per_video: int = 4
    highlight_extension: float = 0.1


@dataclass
class PlusRecipeConfig(RecipeConfig):
    lr: float = 3e-3
    warmup: float = 0.08
    beta2: float = 0.98
    weight_decay: float = 0.05
    batch_size: int = 44
    contrast_weight: float = 1.0
    negatives: float = 0.25
    cut: float = 0.06
    crop: float = 0.4
    stretch: float = 0.3
    mix: float = 0.8


@dataclass
class StepsRecipeConfig(RecipeConfig):
    lr: float = 4e-3
    warmup: float = 0.08
    beta2: float = 0.98
    weight_decay: float = 0.05
    batch_size: int = 6
    highlight_weight: float = 1.0
    blur: float = 1.5
    cut: float = 0.03
    crop: float = 0.4
    stretch: float = 0.2
    mute: float = 0.15
    learned_share: float = 0.5


@dataclass
class CaptionsRecipeConfig(RecipeConfig):
    lr: float = 3e-3
    warmup: float = 0.05
    beta2: float = 0.98
    batch_size: int = 32
    crop: float = 0.3


@dataclass
class SearchConfig:
    budgeted: bool = False
    learn: list[str] = field(default_factory=list)
    human: str | None = None
    steps: int = 600

    def __post_init__(self) -> None:
        if set(self.learn) - LEARNED.keys() or self.steps < 1:
            raise InputError(f"search.learn takes {', '.join(LEARNED)}, and search.steps must be 1 or more")
        if self.human and not any(name.startswith("action_search") for name in self.learn):
            raise InputError("search.human is read by search=action_search and search=action_search_stop")
        if self.human:
            read_searches(Path(self.human).expanduser())


@dataclass
class Config:
    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    text: TextConfig = field(default_factory=TextConfig)
    search: SearchConfig = field(default_factory=SearchConfig)
    model: Any = MISSING
    recipe: Any = MISSING
    trainer: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    run_dir: str = MISSING
    init_from: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError("seed must be between 0 and 4294967295")
        if (self.search.budgeted or self.search.learn) and not isinstance(self.model, PlusSettings):
            raise InputError("search=... trains vslnet_plus; other localizers are searched as they are, with --budget")


def typed_config(values: DictConfig) -> Config:
    """The checked config. A key that `+` or a config file added, and that nothing would read, is an error."""
    _require_known(values, "")
    return cast(Config, OmegaConf.to_object(values))


def _require_known(section: DictConfig, prefix: str) -> None:
    # The trainer's keys have no schema here; Lightning checks them.
    if not is_dataclass(schema := OmegaConf.get_type(section)):
        return
    known = [one.name for one in fields(schema)]
    for key in map(str, section):
        if key not in known:
            choices = ", ".join(prefix + name for name in known)
            raise InputError(f"{prefix}{key} is not a setting, and would have no effect; there are {choices}")
        if not OmegaConf.is_missing(section, key) and isinstance(inner := section[key], DictConfig):
            _require_known(inner, f"{prefix}{key}.")


def register() -> None:
    store = ConfigStore.instance()
    store.store("schema", Config)
    recipes = {"vslnet_plus": PlusRecipeConfig, "steps": StepsRecipeConfig, "s2vt": CaptionsRecipeConfig}
    for name, (settings, _) in MODELS.items():
        recipe = recipes.get(name, PublishedRecipeConfig)()
        store.store(name, {"model": settings(name), "recipe": recipe}, group="family", package="_global_")
