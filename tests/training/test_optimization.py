import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from training_runs import ANNOTATIONS, TINY, read_columns

# Five steps, of which two are warmup, as fractions of recipe.lr. The cosine's are (1 + cos(pi * step / 5)) / 2.
RATES = {
    "linear": [0.5, 0.8, 0.6, 0.4, 0.2],
    "cosine": [0.5, 0.904508, 0.654508, 0.345492, 0.095492],
    "constant": [0.5, 1, 1, 1, 1],
}


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def test_sgd_steps_against_the_gradient(train, make_set, tmp_path):
    steps = []
    before = []

    def before_step(optimizer, *_):
        before.extend(parameter.detach().clone() for parameter in parameters_of(optimizer))

    def after_step(optimizer, *_):
        steps.append(optimizer)
        for old, new in zip(before, parameters_of(optimizer), strict=True):
            # Momentum plays no part in the first step, and biases and norms have no weight decay.
            decay = 0.5 if old.ndim > 1 else 0
            torch.testing.assert_close(new.detach(), old - 0.1 * (new.grad + decay * old))

    options = "optimizer=sgd", "optimizer.weight_decay=0.5", "recipe.lr=0.1"
    with register_optimizer_step_pre_hook(before_step), register_optimizer_step_post_hook(after_step):
        assert train(make_set({"train": ANNOTATIONS}), tmp_path / "run", *TINY, *options).code == 0
    (optimizer,) = steps
    assert (type(optimizer), optimizer.defaults["momentum"]) == (torch.optim.SGD, 0.9)


@pytest.mark.parametrize("scheduler", RATES)
def test_each_scheduler_gives_its_rates(train, make_set, tmp_path, scheduler):
    schedule = f"scheduler={scheduler}", "recipe.lr=0.01", "recipe.warmup=0.4"
    five_steps = "dataset.train_on_all=true", "recipe.batch_size=2"
    logging = "logger=csv", "callbacks=lr_monitor", "+trainer.log_every_n_steps=1"
    assert train(make_set({"train": ANNOTATIONS}), tmp_path / "run", *TINY, *schedule, *five_steps, *logging).code == 0
    columns = read_columns(tmp_path / "run" / "logs" / "csv" / "version_0" / "metrics.csv")
    for group in ("lr-AdamW/pg1", "lr-AdamW/pg2"):
        assert columns[group] == pytest.approx([0.01 * rate for rate in RATES[scheduler]], rel=1e-5)
