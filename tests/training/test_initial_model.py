from safetensors.torch import load_file


def test_fine_tuning_starts_from_the_earlier_run(train, run, shapes, tmp_path):
    result = train(shapes, tmp_path, f"init_from={run}", "recipe.lr=1e-12", "seed=5")
    assert result.code == 0, result.err
    before, after = (load_file(folder / "weights.safetensors") for folder in (run, tmp_path))
    assert all(
        after[name].allclose(value, atol=1e-6) for name, value in before.items() if not name.startswith("projection.")
    )


def test_fine_tuning_never_changes_the_experiments_model(train, demo, shapes, tmp_path):
    assert "another architecture" in train(shapes, tmp_path, "experiment=captions", f"init_from={demo[0] / 'run'}").err
