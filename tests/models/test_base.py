from dataclasses import dataclass
from unittest.mock import patch

import pytest
import torch

from feature_extraction.errors import InputError
from nlvl.models import MODELS, InputSpec, ModelSettings, Network, Proposals, SpanNetwork, register_model
from nlvl.models.base import build_network, settings_from
from nlvl.models.vslnet import VSLNet
from nlvl.text import TextSpec

NUM_CLIPS = 8
# Whole clips, fractions of clips, a span within one clip, spans that leave the video, and an unused candidate.
SPANS = torch.tensor(
    [
        [[0.0, 8.0], [2.0, 3.0], [2.0, 5.0], [1.5, 4.2], [6.0, 7.0]],
        [[3.2, 3.7], [-2.0, 1.0], [6.9, 11.0], [0.9, 7.1], [4.0, 6.0]],
    ]
)
SCORES = torch.tensor([[-1.0, -0.5, -2.0, -3.0, -torch.inf], [2.0, 0.0, 1.0, -1.0, 0.5]])


def curves_by_loop():
    highlight = torch.zeros(len(SPANS), NUM_CLIPS)
    boundary_probs = torch.zeros(len(SPANS), NUM_CLIPS, 2)
    for query, (spans, scores) in enumerate(zip(SPANS, SCORES)):
        for (start, end), prob in zip(spans, scores.softmax(dim=0)):
            covered_clips = [clip for clip in range(NUM_CLIPS) if start < clip + 1 and clip < end]
            highlight[query, covered_clips] += prob
            boundary_probs[query, covered_clips[0], 0] += prob
            boundary_probs[query, covered_clips[-1], 1] += prob
    return highlight, boundary_probs


@pytest.mark.parametrize("gives_highlight", [False, True])
@pytest.mark.parametrize("gives_boundary_probs", [False, True])
def test_curves_are_worked_out_from_the_spans_unless_the_network_gives_them(gives_highlight, gives_boundary_probs):
    highlight, boundary_probs = curves_by_loop()
    proposals = Proposals(SPANS, SCORES)
    if gives_highlight:
        highlight = torch.rand_like(highlight)
        proposals = proposals._replace(highlight=highlight)
    if gives_boundary_probs:
        boundary_probs = torch.rand_like(boundary_probs)
        proposals = proposals._replace(boundary_probs=boundary_probs)
    torch.testing.assert_close(proposals.curves(NUM_CLIPS), (highlight, boundary_probs))


class ToyNetwork(Network):
    pass


@dataclass
class ToySettings(ModelSettings):
    depth: int = 2


class UndecoratedSettings(ModelSettings):
    depth: int = 2


class UndecoratedSubclassSettings(ToySettings):
    dropout: float = 0.1


@dataclass
class UnrelatedSettings:
    depth: int = 2


@pytest.fixture(autouse=True)
def restored_registry():
    # Plugins are imported only once, so any that are installed must be in the registry before it is copied.
    MODELS.all()
    with patch.dict(MODELS._parts), patch.dict(MODELS._modules):
        yield


def test_a_registered_model_is_built_from_its_name_and_settings():
    defaults = {"model.depth": 3, "recipe.lr": 3e-4, "trainer.max_epochs": 30}
    assert register_model("toy_model", ToySettings, defaults)(ToyNetwork) is ToyNetwork
    assert MODELS.get("toy_model").defaults == defaults

    network = build_network(settings_from({"name": "toy_model", "depth": 5}), InputSpec(4, TextSpec("tower", 4)))
    assert type(network) is ToyNetwork
    assert network.settings == ToySettings(name="toy_model", depth=5)


def test_a_taken_name_is_refused_and_keeps_its_model():
    with pytest.raises(InputError, match=r"the model name 'vslnet' is taken by nlvl\.models\.vslnet\.network"):
        register_model("vslnet")(ToyNetwork)
    assert MODELS.get("vslnet").network is VSLNet


@pytest.mark.parametrize("settings", [UndecoratedSettings, UndecoratedSubclassSettings, UnrelatedSettings])
def test_settings_must_be_a_dataclass_that_extends_model_settings(settings):
    with pytest.raises(InputError, match="the model toy_model must be a @dataclass that extends ModelSettings"):
        register_model("toy_model", settings)(ToyNetwork)
    assert MODELS.find("toy_model") is None


def test_settings_that_add_no_field_need_no_decorator():
    class SameSettings(ToySettings):
        pass

    register_model("toy_model", SameSettings)(ToyNetwork)
    assert settings_from({"name": "toy_model"}).depth == 2


@pytest.mark.parametrize("key", ["dataset.root", "seed", "model", "models.depth"])
def test_a_default_outside_model_recipe_and_trainer_is_refused(key):
    with pytest.raises(
        InputError, match=f"toy_model cannot set {key}; its defaults are under model, recipe or trainer"
    ):
        register_model("toy_model", ToySettings, {"model.depth": 3, key: 1})(ToyNetwork)
    assert MODELS.find("toy_model") is None


def test_a_setting_without_a_type_is_refused():
    @dataclass
    class Untyped(ModelSettings):
        dim = 48

    with pytest.raises(InputError, match=r"Untyped\.dim needs a type"):
        register_model("toy", Untyped)


def test_a_span_network_without_propose_is_refused_as_it_registers():
    class Mute(SpanNetwork):
        pass

    with pytest.raises(InputError, match="Mute must implement propose"):
        register_model("toy")(Mute)
