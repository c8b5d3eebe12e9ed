from itertools import product

import pytest
import torch
from nlvl.models.matching import Matcher
from nlvl.models.network import Shape
from nlvl.models.queries import TextShape

from feature_extraction.timeline import Grid
from nlvl.data.batches import collate
from nlvl.models import span_table
from nlvl.models.layers import Dropout
from nlvl.models.vslnet import CHOICES, VSLNet, VSLNetSettings
from nlvl.text.vocabulary import Vocabulary

QUERIES = ["a man sat", "somebody extraordinarily tall opens the refrigerator door", "go"]
VOCABULARY = Vocabulary.of(QUERIES[:2])
SHAPE = Shape(1024, TextShape("glove", 300, 50, 40, 50), Grid())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("predictor", "count"), [("rnn", 782_971), ("transformer", 672_891)])
def test_parameter_counts_are_the_published_networks(predictor, count):
    network = VSLNet(VSLNetSettings(predictor=predictor), SHAPE)
    assert sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad) == count


@pytest.mark.parametrize(("highlight", *CHOICES), list(product((True, False), *CHOICES.values())))
def test_padding_changes_no_logit(highlight, encoder, fusion, predictor):
    network = VSLNet(VSLNetSettings("vslnet", highlight, encoder, fusion, predictor), SHAPE).eval()
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    videos = [torch.randn(rows, 1024) for rows in (9, 40, 1)]
    batch = collate(videos, [0, 1, 2], VOCABULARY.tokens(QUERIES))
    batch.features[~batch.mask] = 1000.0
    together = network(batch)
    for index, (video, query) in enumerate(zip(videos, QUERIES)):
        alone = network(collate([video], [0], VOCABULARY.tokens([query])))
        for one, many in zip(alone[: 2 + highlight], together):
            torch.testing.assert_close(one[0], many[index, : len(video)], atol=1e-4, rtol=1e-4)


def test_the_training_path_of_attention_matches_the_fused_one():
    network = VSLNet(VSLNetSettings(dropout=1e-9), SHAPE)
    batch = collate([torch.randn(9, 1024), torch.randn(20, 1024)], [0, 1, 0], VOCABULARY.tokens(QUERIES))
    torch.testing.assert_close(network.train()(batch), network.eval()(batch), atol=1e-4, rtol=1e-4)


def test_the_best_proposal_maximizes_the_product_of_start_and_end():
    network = VSLNet(VSLNetSettings(), SHAPE).eval()
    batch = collate([torch.randn(30, 1024)], [0, 0, 0], VOCABULARY.tokens(QUERIES))
    logits, (spans, scores, *_) = network(batch), network.propose(batch)
    best = (logits.start.softmax(1)[:, :, None] * logits.end.softmax(1)[:, None]).triu().flatten(1).argmax(1)
    assert spans[range(3), scores.argmax(1)].tolist() == torch.stack([best // 30, best % 30 + 1], 1).tolist()


def test_dropout_drops_at_its_rate_and_keeps_the_mean():
    dropped = Dropout(0.2)(torch.ones(400_001))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.2, abs=0.004)
    assert dropped.mean().item() == pytest.approx(1, abs=0.004)


def test_the_span_table_matches_its_definition():
    start, end, inside = torch.randn(3, 2, 7)
    table = span_table.span_table(start, end, inside, torch.zeros(2, span_table.LENGTH_BUMPS), longest=4)
    for first, length in product(range(7), range(1, 5)):
        if (last := first + length - 1) < 7:
            expected = start[:, first] + end[:, last] + inside[:, first : last + 1].mean(1)
            torch.testing.assert_close(table[:, first, length - 1], expected)
    first, last, scores = span_table.candidates(table)
    found = sorted(zip(first[0][scores[0].isfinite()].tolist(), last[0][scores[0].isfinite()].tolist()))
    assert found == [(a, b) for a in range(7) for b in range(a, min(a + 4, 7))]


def test_damping_is_the_same_on_either_side():
    x = torch.randn(6, 8) * 3
    # Repeating every row changes no variance, but makes the video longer than it is wide.
    torch.testing.assert_close(Matcher.damp(x), Matcher.damp(x.repeat(2, 1))[:6], atol=1e-3, rtol=1e-3)


def test_start_and_end_chances_are_the_tables_marginals():
    table = span_table.span_table(*torch.randn(3, 2, 9), torch.randn(2, span_table.LENGTH_BUMPS), longest=4)
    chances, expected = table.flatten(1).softmax(dim=1).view_as(table), torch.zeros(2, 12, 2)
    for first, extra in product(range(9), range(4)):
        expected[:, first, 0] += chances[:, first, extra]
        expected[:, first + extra, 1] += chances[:, first, extra]
    torch.testing.assert_close(span_table.propose(table, torch.zeros(2, 9)).bounds, expected[:, :9])
