from collections import Counter

from training_runs import epoch_batches, prepared_recipe


def test_an_epoch_has_each_query_once_in_a_new_order(shapes):
    recipe = prepared_recipe(shapes, "model=vslnet")
    epochs = []
    for epoch in range(2):
        batches = epoch_batches(recipe, epoch)
        assert len(batches) == len(recipe)
        epochs.append([tuple(ids) for batch in batches for ids in batch.tokens.values.tolist()])
    every = recipe.model.text.tokens([annotation.query for annotation in recipe.data.train]).values.tolist()
    assert Counter(epochs[0]) == Counter(epochs[1]) == Counter(map(tuple, every))
    assert epochs[0] != epochs[1]
