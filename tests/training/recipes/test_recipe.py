import pickle
from dataclasses import asdict

import pytest
import torch
from training_runs import FAMILIES, epoch_batches, prepared_recipe


def loss_terms(recipe, batch):
    torch.manual_seed(0)
    return recipe.loss(batch)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_prepared_recipe_survives_pickling(shapes, family):
    """That is how it reaches another device's process, or a worker that is spawned."""
    recipe = prepared_recipe(shapes, *FAMILIES[family])
    batches = epoch_batches(recipe, epoch=1)
    copy = pickle.loads(pickle.dumps(recipe))
    for batch, copied in zip(batches, epoch_batches(copy, epoch=1), strict=True):
        torch.testing.assert_close(asdict(copied), asdict(batch), rtol=0, atol=0)
    assert loss_terms(copy, batches[0]) == loss_terms(recipe, batches[0])
