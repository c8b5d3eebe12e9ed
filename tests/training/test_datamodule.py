import os
from unittest.mock import patch

import pytest
from training_runs import FAMILIES, Killed, dying_at, epoch_batches, prepared_recipe, weights

from nlvl.training.datamodule import CAN_FORK, EpochBatches, EpochSampler, RecipeDataModule

TWO_SHORT_EPOCHS = "trainer.max_epochs=2", "trainer.limit_train_batches=2", "trainer.limit_val_batches=0"


def test_neither_memory_nor_validation_changes_the_weights(train, shapes, model, tmp_path):
    common = *model, "trainer.max_epochs=2", "dataset.train_on_all=true"
    train(shapes, tmp_path / "a", *common)
    train(shapes, tmp_path / "b", *common, "dataset.memory_gb=0", "trainer.check_val_every_n_epoch=2")
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def building_batches_only_in_workers():
    main_process = os.getpid()
    build = EpochBatches.__getitem__

    def checked(batches, index):
        assert os.getpid() != main_process
        return build(batches, index)

    return patch.object(EpochBatches, "__getitem__", checked)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_worker_changes_no_weight_even_across_a_kill(train, shapes, tmp_path, family):
    # With no validation to choose an earlier epoch, the weights depend on every batch.
    options = *FAMILIES[family], "search.learn=[]", "dataset.train_on_all=true", *TWO_SHORT_EPOCHS
    with_worker = *options, "dataset.workers=1", "dataset.memory_gb=0"
    train(shapes, tmp_path / "alone", *options, "dataset.workers=0")
    with building_batches_only_in_workers():
        train(shapes, tmp_path / "whole", *with_worker)
        with dying_at(1), pytest.raises(Killed):
            train(shapes, tmp_path / "broken", *with_worker)
        assert "Resuming from" in train(shapes, tmp_path / "broken", *with_worker).err
    assert weights(tmp_path / "whole") == weights(tmp_path / "alone")
    assert weights(tmp_path / "broken") == weights(tmp_path / "alone")


def test_devices_share_out_an_epoch_without_repeats(shapes):
    recipe = prepared_recipe(shapes, "model=vslnet", "recipe.batch_size=9")
    alone = [(number, batch.spans.tolist()) for number, batch in enumerate(epoch_batches(recipe))]
    batches = EpochBatches(recipe, seed=0)
    by_device = [list(EpochSampler(batches, num_replicas=4, rank=rank, shuffle=False)) for rank in range(4)]
    assert len({len(indices) for indices in by_device}) == 1
    dealt = [batches[index] for indices in by_device for index in indices]
    assert (
        sorted((batch.number, batch.content.spans.tolist()) for batch in dealt if batch.number < len(recipe)) == alone
    )


@pytest.mark.skipif(not CAN_FORK, reason="Elsewhere workers are started only if they are asked for")
@pytest.mark.parametrize(("memory_gb", "cores", "workers"), [(8, 16, 0), (0, 16, 4), (0, 3, 1), (0, 2, 0)])
def test_workers_take_spare_cores_when_the_features_outgrow_memory(shapes, monkeypatch, memory_gb, cores, workers):
    recipe = prepared_recipe(shapes, "model=vslbase", f"dataset.memory_gb={memory_gb}")
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(cores))
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    monkeypatch.setattr("nlvl.training.datamodule.SHARED_MEMORY_NEEDED", 0)
    assert RecipeDataModule(recipe).train_dataloader().num_workers == workers
