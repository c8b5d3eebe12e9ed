import pytest
import torch
from safetensors.torch import load_file
from training_runs import ANNOTATIONS, TINY, read_columns

# SGD's step is proportional to the gradient, so without clipping any fault in the average shows in the weights.
OPTIONS = (
    "model=vslnet",
    "model.dropout=0",
    "optimizer=sgd",
    "recipe.lr=0.01",
    "recipe.batch_size=3",
    "trainer.gradient_clip_val=null",
    "trainer.max_epochs=2",
    "trainer.accelerator=cpu",
)


# With three batches, the second device has none of its own in an epoch's last step.
@pytest.mark.parametrize("num_batches", [4, 3])
def test_two_devices_share_gradients_and_score_each_query_once(nlvl, train, make_set, tmp_path, capfd, num_batches):
    splits = {
        "train": [(f"t{n}", n, n + 5, f"thing {n}") for n in range(3 * num_batches)],
        "val": [(f"v{n // 2}", n, 9 + n, f"thing {n}") for n in range(5)],
    }
    root = make_set(splits)
    result = train(root, tmp_path / "two", *OPTIONS, "trainer.devices=2")
    assert result.code == 0, result.err
    # `result.out` is what this process printed. The devices' processes have the real standard output.
    assert capfd.readouterr().out == ""
    summary = result.json

    alone = nlvl("evaluate", tmp_path / "two", "--split", "val", "--no-report", "--json").json
    assert all(alone[name] == value for name, value in summary["val"].items() if name in alone)
    assert alone["miou"] > 0

    train(root, tmp_path / "one", *OPTIONS, "trainer.accumulate_grad_batches=2")
    shared, accumulated = (load_file(tmp_path / run / "weights.safetensors") for run in ("two", "one"))
    torch.testing.assert_close(shared, accumulated, rtol=0, atol=1e-6)
    shared, accumulated = (read_columns(tmp_path / run / "logs" / "metrics.csv") for run in ("two", "one"))
    assert shared["train/loss"] == pytest.approx(accumulated["train/loss"], rel=1e-5)


def test_a_fault_in_a_devices_process_is_one_message(train, make_set, tmp_path):
    options = *TINY, "recipe.batch_size=2", "recipe.lr=1e30", "trainer.accelerator=cpu", "trainer.devices=2"
    result = train(make_set({"train": ANNOTATIONS}), tmp_path / "run", *options)
    assert result.code == 2
    assert result.err.splitlines()[-1].startswith("error: the loss stopped being finite in epoch 1")
    assert "Traceback" not in result.err
