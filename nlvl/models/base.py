"""What every network is built from and offers, and the registry of models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from feature_extraction.errors import InputError
from feature_extraction.registry import Registry, require_complete
from feature_extraction.timeline import Grid
from nlvl.data.batches import Batch
from nlvl.text import TextSpec

DEFAULT_MAX_CLIPS = 128


@dataclass
class ModelSettings:
    """The base of a model's hyperparameters. Its fields are the config's `model.*`, and are saved as JSON.

    Attributes:
        name: The name under which the model is registered. nlvl fills it in.
    """

    name: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class InputSpec:
    """What a network takes from its training data. It is saved with the weights.

    Attributes:
        feature_dim: D, the dimension of a clip's features.
        text: What the query encoder hands over.
        grid: How finely the network sees time.
        window: A video of more clips is searched in overlapping windows of this many.
        longest_span: The longest answer, in clips.
        ensemble_size: How many heads are trained side by side and averaged.
        budgeted: Whether the network is told which clips were seen.
        learn_from_queries: False keeps it from learning anything about particular sentences by gradient.
        use_transcript: Whether transcripts are read beside its features.
        timed_text: Whether its features are those of a transcript.
        zero_shot_only: Whether it answers as the zero-shot localizer, which training did not beat.
        stream_dims: The dimensions of joined feature streams, for a network that takes them apart.
    """

    feature_dim: int
    text: TextSpec
    grid: Grid = field(default_factory=Grid)
    window: int | None = None
    longest_span: int | None = None
    ensemble_size: int = 1
    budgeted: bool = False
    learn_from_queries: bool = True
    use_transcript: bool = False
    timed_text: bool = False
    zero_shot_only: bool = False
    stream_dims: list[int] = field(default_factory=list)


class Network(nn.Module):
    """The base of every model's network.

    Args:
        settings: The model's hyperparameters.
        spec: What it takes from its training data.

    Attributes:
        task: What it is for: "locate", "steps" or "captions".
        default_text: The query encoder that it gets unless the config names one.
        takes_sentences: Whether a frozen query encoder should hand over one vector per query, and not per token.
    """

    task: ClassVar[str]
    default_text: ClassVar[str] = "words"
    takes_sentences: ClassVar[bool] = False

    def __init__(self, settings: ModelSettings, spec: InputSpec) -> None:
        super().__init__()
        self.settings = settings
        self.spec = spec


class Proposals(NamedTuple):
    """A network's N candidate spans for each of Q queries. nlvl ranks them, drops overlaps and converts to seconds.

    Attributes:
        spans: (Q, N, 2) starts and ends in clips, which may be fractions. Clip i covers [i, i + 1].
        scores: (Q, N) log probabilities, or logits if the network `compares_videos`. -inf marks an unused candidate.
        highlight: (Q, T) how relevant each clip is, from 0 to 1.
        boundary_probs: (Q, T, 2) the probabilities that the moment starts, and that it ends, in each clip.
    """

    spans: Tensor
    scores: Tensor
    highlight: Tensor | None = None
    boundary_probs: Tensor | None = None

    def curves(self, num_clips: int) -> tuple[Tensor, Tensor]:
        """Give the curves that plots and search policies read, working out from the spans any that was left out.

        Args:
            num_clips: T.

        Returns:
            `highlight` and `boundary_probs`.
        """
        if self.highlight is not None and self.boundary_probs is not None:
            return self.highlight, self.boundary_probs
        first_and_last = torch.stack([self.spans[..., 0].floor(), self.spans[..., 1].ceil() - 1], dim=2)
        clip_indices = first_and_last.long().clamp(0, num_clips - 1)
        probs = self.scores.float().softmax(dim=1)[..., None].expand_as(clip_indices)
        boundary_probs = probs.new_zeros(len(probs), num_clips, 2).scatter_add(1, clip_indices, probs)
        starts, ends = boundary_probs.unbind(dim=2)
        inside = starts.cumsum(dim=1) - ends.cumsum(dim=1) + ends
        return (
            inside if self.highlight is None else self.highlight,
            boundary_probs if self.boundary_probs is None else self.boundary_probs,
        )


class SpanNetwork(Network, ABC):
    """A network that finds where sentences happen. A new one implements `propose` and `loss`.

    Attributes:
        takes_padding: Whether padded clips have no effect on `propose`, so that it may be given videos of different
            lengths together. Otherwise it is given only videos of one length at a time.
        compares_videos: Whether a score says if the sentence happens at all. Such scores are calibrated on the
            validation split, can rank one video against another, and can mean "no match".
    """

    task = "locate"
    takes_padding: ClassVar[bool] = False
    compares_videos: ClassVar[bool] = False

    @staticmethod
    def grid(settings: Any) -> Grid:
        """Choose how finely the network sees time.

        Args:
            settings: The model's hyperparameters.

        Returns:
            The grid. By default, a video of over 128 clips is averaged down to 128.
        """
        return Grid(max_rows=DEFAULT_MAX_CLIPS)

    @abstractmethod
    def propose(self, batch: Batch) -> Proposals:
        """Predict.

        Args:
            batch: Videos and queries, without `spans`.

        Returns:
            Candidate spans for each query.
        """

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Compute the training loss. A network that has a `Recipe` of its own leaves this to the recipe.

        Args:
            batch: Videos and queries, with their true `spans`. Videos of different lengths are padded.

        Returns:
            The loss's terms by name, each a scalar that is already weighted. Each is logged, and their sum minimized.

        Raises:
            InputError: If a subclass calls this, for a parent whose loss is in its recipe.
        """  # noqa: DOC202
        raise InputError(
            f"{type(self).__name__} has no loss to inherit, since its parent's is in its recipe. To add a term, "
            "extend that recipe; see docs/extending.md"
        )


@dataclass(frozen=True)
class RegisteredModel:
    """An entry of `MODELS`.

    Attributes:
        name: What `model=` and a model folder call it.
        settings: Its class of hyperparameters.
        network: Its class of network.
        defaults: Config values that it changes, by dotted key.
    """

    name: str
    settings: type[ModelSettings]
    network: type[Network]
    defaults: Mapping[str, Any]


MODELS: Registry[RegisteredModel] = Registry("model")

NetworkClass = TypeVar("NetworkClass", bound=type[Network])


def register_model(
    name: str, settings: type[ModelSettings] = ModelSettings, defaults: Mapping[str, Any] | None = None
) -> Callable[[NetworkClass], NetworkClass]:
    """Make a network class available as `model=NAME`, and let model folders that hold this name be loaded.

    Args:
        name: Letters, digits and underscores.
        settings: A dataclass that extends `ModelSettings`, with a default for each field.
        defaults: Config values that this model changes, under `model`, `recipe` or `trainer`, such as
            `{"recipe.lr": 3e-4, "trainer.max_epochs": 30}`. The command line can still override them.

    Returns:
        A decorator for the class.

    Raises:
        InputError: If the name is taken, the class lacks a method, or the settings or defaults are not of this form.
    """
    _require_dataclass(name, settings)
    for key in defaults or ():
        if not key.startswith(("model.", "recipe.", "trainer.")):
            raise InputError(f"the model {name} cannot set {key}; its defaults are under model, recipe or trainer")

    def register(network: NetworkClass) -> NetworkClass:
        require_complete(network)
        MODELS.add(name, RegisteredModel(name, settings, network, defaults or {}), network.__module__)
        return network

    return register


def _require_dataclass(name: str, settings: type[ModelSettings]) -> None:
    """Refuse settings with a field that would be neither a config key nor saved."""
    lacks_decorator = "__dataclass_fields__" not in vars(settings) and bool(settings.__annotations__)
    if not issubclass(settings, ModelSettings) or lacks_decorator:
        raise InputError(f"the settings of the model {name} must be a @dataclass that extends ModelSettings")
    for attribute, value in vars(settings).items():
        is_value = isinstance(value, int | float | str | list | tuple | None) and not attribute.startswith("_")
        if is_value and attribute not in settings.__annotations__:
            raise InputError(f"{settings.__name__}.{attribute} needs a type to be a setting, as in `dim: int = 64`")


def settings_from(values: Mapping[str, Any]) -> ModelSettings:
    """Rebuild a model's hyperparameters.

    Args:
        values: The fields of its settings, `name` among them.

    Returns:
        An instance of the registered settings class.
    """
    return MODELS.get(values["name"]).settings(**values)


def build_network(settings: ModelSettings, spec: InputSpec) -> Network:
    """Make an untrained network.

    Args:
        settings: The hyperparameters, whose `name` chooses the class.
        spec: What the network takes from its training data.

    Returns:
        The network, on the CPU.
    """
    return MODELS.get(settings.name).network(settings, spec)
