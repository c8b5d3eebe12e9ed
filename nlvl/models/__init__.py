"""The networks, as plain `nn.Module`s, and the one registry of them."""

from collections.abc import Mapping
from typing import Any

from feature_extraction.errors import InputError
from nlvl.models.network import Shape
from nlvl.models.plus import VSLNetPlus
from nlvl.models.s2vt import S2VT, S2VTSettings
from nlvl.models.scorer import PlusSettings
from nlvl.models.steps import StepNetwork, StepsSettings
from nlvl.models.vslnet import VSLNet, VSLNetSettings
from nlvl.models.zero_shot import ZeroShotSettings

Settings = VSLNetSettings | PlusSettings | StepsSettings | S2VTSettings | ZeroShotSettings

# The models that can be trained.
MODELS: dict[str, tuple[type[Any], type[Any]]] = {
    "vslbase": (VSLNetSettings, VSLNet),
    "vslnet": (VSLNetSettings, VSLNet),
    "vslnet_plus": (PlusSettings, VSLNetPlus),
    "steps": (StepsSettings, StepNetwork),
    "s2vt": (S2VTSettings, S2VT),
}


def settings_from(values: Mapping[str, Any]) -> Settings:
    if values["name"] not in MODELS:
        raise InputError(f"no model is named {values['name']!r}; there are {', '.join(MODELS)}")
    return MODELS[values["name"]][0](**values)


def network_type(settings: Settings) -> type[Any]:
    return MODELS[settings.name][1]


def build_network(settings: Settings, shape: Shape) -> Any:
    return network_type(settings)(settings, shape)
