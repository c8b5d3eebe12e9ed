from itertools import product

import torch

from nlvl.models.layers.span_table import NUM_LENGTH_BUMPS, candidates, propose, span_table


def test_the_span_table_matches_its_definition():
    start, end, inside = torch.randn(3, 2, 7)
    table = span_table(start, end, inside, torch.zeros(2, NUM_LENGTH_BUMPS), longest=4)
    possible_spans = []
    for first, length in product(range(7), range(1, 5)):
        last = first + length - 1
        if last < 7:
            expected = start[:, first] + end[:, last] + inside[:, first : last + 1].mean(dim=1)
            torch.testing.assert_close(table[:, first, length - 1], expected)
            possible_spans.append((first, last))

    first_clips, last_clips, scores = candidates(table)
    is_used = scores[0].isfinite()
    assert sorted(zip(first_clips[0, is_used].tolist(), last_clips[0, is_used].tolist())) == possible_spans


def test_start_and_end_probabilities_are_the_tables_marginals():
    table = span_table(*torch.randn(3, 2, 9), torch.randn(2, NUM_LENGTH_BUMPS), longest=4)
    probs = table.flatten(1).softmax(dim=1).view_as(table)
    expected = torch.zeros(2, 12, 2)
    for first, extra_clips in product(range(9), range(4)):
        expected[:, first, 0] += probs[:, first, extra_clips]
        expected[:, first + extra_clips, 1] += probs[:, first, extra_clips]
    torch.testing.assert_close(propose(table, torch.zeros(2, 9)).boundary_probs, expected[:, :9])
