from dataclasses import asdict
from importlib.resources import files

import pytest
import yaml

from nlvl.models import MODELS
from nlvl.training.config import default_recipe_config, default_settings

MODEL_FILES = files("nlvl.conf") / "model"
MODEL_NAMES = sorted(path.name.removesuffix(".yaml") for path in MODEL_FILES.iterdir())


@pytest.mark.parametrize(
    ("model_name", "key"),
    [
        ("vslbase", "recipe.optimizer"),
        ("vslbase", "model.depth"),
        ("vslbase", "dataset.split"),
        ("vslbase", "dataset.columns.label"),
        ("vslbase", "text.x"),
        ("vslbase", "search.x"),
        ("vslbase", "epochs"),
        ("s2vt", "recipe.highlight_weight"),
    ],
)
def test_an_unknown_key_is_refused(train, shapes, tmp_path, model_name, key):
    for sweep in ((), ("-m",)):
        result = train(shapes, tmp_path / "run", f"model={model_name}", f"+{key}=sgd", *sweep)
        assert (result.code, result.out) == (2, "")
        assert f"{key} is not a setting" in result.err


def listed_values(model_name, section):
    """What a model's file lists, over what it takes from another model's file. The dataclasses play no part."""
    content = yaml.safe_load((MODEL_FILES / f"{model_name}.yaml").read_text("utf-8"))
    values = {}
    for parent in content["defaults"]:
        if parent in MODEL_NAMES:
            values |= listed_values(parent, section)
    return values | content.get(section, {})


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_a_models_file_lists_every_setting_with_its_default(model_name):
    registered = MODELS.get(model_name)
    assert {"name": model_name} | listed_values(model_name, "model") == asdict(default_settings(registered))
    assert listed_values(model_name, "recipe") == asdict(default_recipe_config(registered))


def test_every_built_in_model_has_a_file():
    built_in = [name for name, model in MODELS.all().items() if model.network.__module__.startswith("nlvl.")]
    # The superseded model is only loaded, and `model=` does not offer it.
    assert sorted(built_in) == sorted([*MODEL_NAMES, "vslnet_plus_v1"])
