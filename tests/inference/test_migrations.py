import json
from pathlib import Path

import pytest
import torch

from feature_extraction.timeline import Grid
from nlvl.data.batches import Tokens, collate, pad
from nlvl.inference.migrations import migrate
from nlvl.inference.model_folder import FORMAT
from nlvl.models.base import InputSpec, build_network, settings_from
from nlvl.text import TextSpec

# Written by the code of format 3, and never to be regenerated. For each kind of network it has the "model" and the
# "shape" of its model.json, and the names and shapes of its "weights".
FORMAT_3 = json.loads((Path(__file__).parents[1] / "fixtures/format-3/weight-names.json").read_text())


def format_3_content(kind):
    """A model folder's description, and random weights under their old names."""
    saved = FORMAT_3[kind]
    features = {"provenance": [], "stream_dims": saved["shape"]["streams"] or [saved["shape"]["feature_width"]]}
    description = {"format": 3, "model": saved["model"], "shape": saved["shape"], "features": features}
    generator = torch.Generator().manual_seed(0)
    weights = {name: torch.rand(shape, generator=generator) for name, shape in saved["weights"].items()}
    return description, weights


def load_strictly(description, weights, folder):
    description, weights = migrate(description, weights, folder)
    fields = description["spec"]
    spec = InputSpec(**fields | {"text": TextSpec(**fields["text"]), "grid": Grid(**fields["grid"])})
    network = build_network(settings_from(description["model"]), spec)
    network.load_state_dict(weights, strict=True)
    return network


@pytest.mark.parametrize("kind", FORMAT_3)
def test_every_kind_of_network_of_format_3_loads_strictly(kind, tmp_path):
    description, weights = format_3_content(kind)
    network = load_strictly(description, weights, tmp_path)
    assert len(network.state_dict()) == len(weights)
    assert network.spec.learn_from_queries is not description["shape"]["frugal"]


# Each has a twin of the same shape, so loading would not notice if the two were swapped.
@pytest.mark.parametrize(
    ("kind", "old_name", "new_name"),
    [
        ("vslnet", "fusion.row_term", "fusion.clip_weight"),
        ("vslnet", "fusion.word_term", "fusion.word_weight"),
        ("vslnet", "predictor.start_states.weight_ih_l0", "predictor.start_lstm.weight_ih_l0"),
        ("vslnet", "predictor.start.output.weight", "predictor.start_head.output.weight"),
        ("vslnet_bilstm_cat_glove", "encoder.ahead.weight_ih_l0", "encoder.forward_lstm.weight_ih_l0"),
        ("vslnet_plus_words", "matcher.row_mean", "projection.feature_mean"),
        ("vslnet_plus_tower_budgeted", "scorers.0.absent", "heads.0.absent_logit"),
        ("steps_transcript", "members.0.within_video.query.weight", "members.0.video_attention.query.weight"),
        ("steps_transcript", "members.0.across.query.weight", "members.0.cross_attention.query.weight"),
        ("s2vt_two_streams", "mean", "feature_mean"),
    ],
)
def test_weights_of_one_shape_keep_their_roles(kind, old_name, new_name, tmp_path):
    description, weights = format_3_content(kind)
    network = load_strictly(description, weights, tmp_path)
    assert torch.equal(network.state_dict()[new_name], weights[old_name])


def test_the_present_format_is_left_as_it_is(tmp_path):
    # A plugin's model may use the old names for parts of its own.
    description = {"format": FORMAT, "model": {"name": "toy_model"}, "spec": {"feature_dim": 4}}
    weights = {"words.weight": torch.ones(1)}
    assert migrate(description, weights, tmp_path) == (description, weights)


def tower_model_proposals(zero_shot_only, folder):
    """The three best proposals for two queries, from a format 3 model whose queries go through a text tower."""
    description, weights = format_3_content("vslnet_plus_tower_budgeted")
    description["shape"] = description["shape"] | {"zero_shot_only": zero_shot_only, "longest_span": 24}
    weights = {name: tensor + 0.5 if "scale" in name else (tensor - 0.5) / 2 for name, tensor in weights.items()}
    network = load_strictly(description, weights, folder).eval()

    generator = torch.Generator().manual_seed(1)
    scenes = torch.rand(5, network.spec.feature_dim, generator=generator) - 0.5
    features = scenes.repeat_interleave(8, dim=0) + torch.rand(40, scenes.shape[1], generator=generator) / 2
    queries = torch.nn.functional.normalize(scenes[[1, 3]])
    with torch.no_grad():
        proposals = network.propose(collate([features], [0, 0], Tokens(*pad(queries.split(1)))))
    scores, best = proposals.scores.topk(3)
    return torch.cat([proposals.spans.gather(1, best[..., None].expand(-1, -1, 2)), scores[..., None]], dim=2)


@pytest.mark.parametrize("zero_shot_only", [False, True])
def test_a_stored_model_keeps_the_zero_shot_decoder_that_it_was_trained_on(zero_shot_only, tmp_path):
    # Written before the decoder was replaced, and never to be regenerated.
    expected = json.loads((Path(__file__).parents[1] / "fixtures/format-3/tower-proposals.json").read_text())
    found = tower_model_proposals(zero_shot_only, tmp_path)
    torch.testing.assert_close(found, torch.tensor(expected[str(zero_shot_only)]), atol=1e-3, rtol=1e-4)
