"""The settings of a run, as typed dataclasses. `conf/` fills them in for the command line."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from omegaconf import MISSING

from feature_extraction.errors import InputError
from nlvl.data.searches import read_searches
from nlvl.models.base import MODELS, ModelSettings, RegisteredModel
from nlvl.models.vslnet_plus import VSLNetPlusSettings
from nlvl.search import learned_policies
from nlvl.text import TextConfig
from nlvl.training.dataset_config import DatasetConfig
from nlvl.training.recipes import RecipeConfig, recipe_for
from nlvl.training.sections import DEFAULT_CHOICES, default_section, escape

MAX_SEED = 2**32 - 1


@dataclass
class SearchConfig:
    """The config's `search` section.

    Attributes:
        budgeted: Train the localizer on random budgets, and tell it which clips were seen.
        learn: The learned policies to train after it.
        human: A Human Searches CSV for Action Search to imitate.
        steps: How many batches each of those policies is trained on.
    """

    budgeted: bool = False
    learn: list[str] = field(default_factory=list)
    human: str | None = None
    steps: int = 600

    def __post_init__(self) -> None:
        learned = learned_policies()
        if set(self.learn) - learned.keys() or self.steps < 1:
            raise InputError(f"search.learn takes {', '.join(learned)}, and search.steps must be 1 or more")
        if self.human_file:
            if not any(learned[name].imitates for name in self.learn):
                raise InputError("search.human is read by search=action_search and search=action_search_stop")
            # A fault in the file stops the run now, and not after the localizer has been trained.
            read_searches(self.human_file)

    @property
    def human_file(self) -> Path | None:
        """`human` as a path."""
        return Path(self.human).expanduser() if self.human else None


@dataclass
class Config:
    """Everything that a run depends on. A section that is left out takes its default.

    The sections from `trainer` to `callbacks` are kept as Hydra has them, with any `_target_` and `${...}` in them.
    They are resolved when training starts, since only then is the run's folder known.

    Attributes:
        dataset: The data.
        model: The settings of a registered model, by default `vslnet_plus`. Given ones are taken as they are,
            without the `model.*` defaults that it was registered with.
        recipe: The settings of that model's recipe.
        text: The query encoder.
        search: Training for budgets.
        trainer: Arguments of Lightning's `Trainer`.
        optimizer: An optimizer's class, and its arguments but for the parameters.
        scheduler: What makes a learning rate scheduler, and its arguments but for the optimizer.
        logger: Lightning loggers, by any names.
        callbacks: Lightning callbacks, by any names, which are added to nlvl's own.
        seed: Of the weights, the batches and dropout.
        run_dir: Where the run is written.
        init_from: A run to fine-tune.
    """

    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    model: Any = None
    recipe: Any = None
    text: TextConfig = field(default_factory=TextConfig)
    search: SearchConfig = field(default_factory=SearchConfig)
    trainer: Any = None
    optimizer: Any = None
    scheduler: Any = None
    logger: Any = None
    callbacks: Any = None
    seed: int = 0
    run_dir: str = MISSING
    init_from: str | None = None

    def __post_init__(self) -> None:
        self.model = _named(self.model or VSLNetPlusSettings())
        registered = MODELS.get(self.model.name)
        self.recipe = self.recipe or default_recipe_config(registered)
        for name in DEFAULT_CHOICES:
            if getattr(self, name) is None:
                setattr(self, name, default_section(name) | section_defaults(registered, name))
            elif not isinstance(getattr(self, name), dict):
                raise InputError(f"{name} is a group of settings, and cannot be {getattr(self, name)!r}")
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"seed must be between 0 and {MAX_SEED}")
        if (self.search.budgeted or self.search.learn) and not isinstance(self.model, VSLNetPlusSettings):
            raise InputError("search=... trains vslnet_plus; other localizers are searched as they are, with --budget")

    @property
    def folder(self) -> Path:
        """`run_dir` as a path."""
        return Path(self.run_dir).expanduser()

    @property
    def earlier_run(self) -> Path | None:
        """`init_from` as a path."""
        return Path(self.init_from).expanduser() if self.init_from else None

    def to_hydra(self) -> dict[str, Any]:
        """Give the settings as plain containers for OmegaConf, escaped so that no final value is interpolated."""
        return {name: value if name in DEFAULT_CHOICES else escape(value) for name, value in asdict(self).items()}


def _named(settings: ModelSettings) -> ModelSettings:
    """Settings that were made in Python, with the name under which their own class, and not a parent, is registered."""
    if settings.name and MODELS.get(settings.name).settings is type(settings):
        return settings
    names = [name for name, registered in MODELS.all().items() if registered.settings is type(settings)]
    if settings.name and not issubclass(type(settings), MODELS.get(settings.name).settings):
        raise InputError(f"model.name is {settings.name}, but the settings are another model's; use model=NAME")
    if not names:
        raise InputError(f"no model is registered with the settings {type(settings).__name__}")
    if len(names) > 1:
        raise InputError(f"say which registered model is meant: {type(settings).__name__}(name=...)")
    return replace(settings, name=names[0])


def section_defaults(registered: RegisteredModel, section: str) -> dict[str, Any]:
    """Pick out the defaults that a model was registered with.

    Args:
        registered: The model.
        section: "model", "recipe" or "trainer".

    Returns:
        Those of that section, by their keys within it.
    """
    prefix = f"{section}."
    return {key.removeprefix(prefix): value for key, value in registered.defaults.items() if key.startswith(prefix)}


def default_settings(registered: RegisteredModel) -> ModelSettings:
    """Make a model's default `model` section.

    Args:
        registered: The model.

    Returns:
        Its settings.
    """
    return _build(registered.settings, {"name": registered.name} | section_defaults(registered, "model"), "model")


def default_recipe_config(registered: RegisteredModel) -> RecipeConfig:
    """Make a model's default `recipe` section.

    Args:
        registered: The model.

    Returns:
        Its recipe's settings.
    """
    return _build(recipe_for(registered.network).config_class, section_defaults(registered, "recipe"), "recipe")


def _build(schema: type[Any], values: Mapping[str, Any], section: str) -> Any:
    for key in values:
        require_setting(key, schema, f"{section}.")
    return schema(**values)


def require_setting(key: str, schema: type[Any], prefix: str) -> None:
    """Refuse a key that nothing would read.

    Args:
        key: Within its section.
        schema: The section's dataclass.
        prefix: The section's own dotted name, for the message.

    Raises:
        InputError: If the dataclass has no such field.
    """
    known = [setting.name for setting in fields(schema)]
    if key not in known:
        choices = ", ".join(prefix + name for name in known)
        raise InputError(f"{prefix}{key} is not a setting, and would have no effect; there are {choices}")
