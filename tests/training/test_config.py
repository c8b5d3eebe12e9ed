from dataclasses import dataclass
from unittest.mock import patch

import pytest
import pytorch_lightning as pl
import torch
from training_runs import TINY, prepared_recipe

from nlvl import InputError
from nlvl.models import MODELS, register_model
from nlvl.models.vslnet import VSLNet, VSLNetSettings
from nlvl.training.config import Config
from nlvl.training.datamodule import RecipeDataModule
from nlvl.training.module import TrainingModule


def test_settings_that_extend_a_built_in_models_are_not_taken_for_it():
    @dataclass
    class DeeperSettings(VSLNetSettings):
        depth: int = 3

    class Deeper(VSLNet):
        pass

    with pytest.raises(InputError, match="no model is registered with the settings DeeperSettings"):
        Config(model=DeeperSettings())
    with patch.dict(MODELS._parts), patch.dict(MODELS._modules):
        register_model("deeper", DeeperSettings)(Deeper)
        assert Config(model=DeeperSettings()).model.name == "deeper"
    assert Config(model=VSLNetSettings()).model.name == "vslnet"


def test_a_scripts_module_takes_the_configs_optimizer(shapes):
    recipe = prepared_recipe(shapes, *TINY, "optimizer=sgd")
    trainer = pl.Trainer(accelerator="cpu", devices=1, max_steps=1, barebones=True)
    trainer.fit(TrainingModule(recipe), RecipeDataModule(recipe))
    assert [type(optimizer) for optimizer in trainer.optimizers] == [torch.optim.SGD]
