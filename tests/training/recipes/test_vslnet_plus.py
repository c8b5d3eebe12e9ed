from training_runs import epoch_batches, prepared_recipe


def test_long_and_busy_videos_are_split_into_bounded_batches(make_set):
    annotations = [("long", 10 * n, 10 * n + 4, f"step {n}") for n in range(300)] + [("short", 2, 9, "other")]
    recipe = prepared_recipe(make_set({"train": annotations}, {"long": 3000}), "text=words")
    batches = [batch.inputs for batch in epoch_batches(recipe)]
    assert len(batches) == len(recipe)
    assert max(batch.features.shape[1] for batch in batches) < 1.4 * recipe.model.spec.window < 1500
    assert max(len(batch.video_index) for batch in batches) < 3 * recipe.config.batch_size


def test_long_videos_with_few_moments_do_not_all_share_a_batch(make_set):
    annotations = [(f"v{number}", 100, 104, "a door opens") for number in range(12)]
    recipe = prepared_recipe(make_set({"train": annotations}, {video: 3000 for video, *_ in annotations}), "text=words")
    assert max(batch.inputs.features.shape[:2].numel() for batch in epoch_batches(recipe)) < 10_000
