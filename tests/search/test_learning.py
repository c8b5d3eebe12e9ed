"""Each learned policy, trained on generated videos, must find the moments of videos that it has not seen."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import torch

from feature_extraction.sources import InMemoryFeatures
from nlvl.models.layers.ridge_projection import NUM_CLIP_VIEWS
from nlvl.search import POLICIES, Budget, LearnedPolicy, PolicyDataset, SearchContext
from nlvl.search.glimpse import Decision
from nlvl.spans import iou

SEED = 0
NUM_TRAINING_EXAMPLES = 400
NUM_HELD_OUT_EXAMPLES = 150
BUDGET = 8
MOMENT_FRACTION = 0.1
NUM_SENTENCES = 4
MATCH_NOISE = 0.1
LEARNING_RATE = 4e-3
# action_search needs the most, since it imitates only the long searches, which are the unlucky ones.
TRAINING_STEPS = {"action_search": 300, "action_search_stop": 100, "glimpse": 120}


class Example(NamedTuple):
    matches: np.ndarray  # (clips, NUM_CLIP_VIEWS), which also serve as the video's features
    sentence: torch.Tensor  # (1, NUM_SENTENCES), one-hot
    span: tuple[float, float]  # as fractions of the video
    is_inside: np.ndarray  # (clips,)


class Search(NamedTuple):
    example: Example
    clips: np.ndarray  # those that were looked at, in order

    @property
    def hits(self):
        return self.example.is_inside[self.clips]


class HeldOutSearches(NamedTuple):
    random: list[Search]
    untrained: list[Search]
    trained: list[Search]
    trained_policy: LearnedPolicy


def generate_example(cue, rng):
    """Make a video in which a clip's first view shows whether it is inside the moment.

    The way to the moment is told either by the other views (`cue="matches"`) or by the sentence (`cue="sentence"`).
    """
    sentence_index = rng.integers(NUM_SENTENCES)
    if cue == "sentence":
        middle = (sentence_index + 0.5) / NUM_SENTENCES + rng.uniform(-0.02, 0.02)
    else:
        middle = rng.uniform(MOMENT_FRACTION / 2, 1 - MOMENT_FRACTION / 2)

    num_clips = rng.integers(80, 120)
    offsets = (np.arange(num_clips) + 0.5) / num_clips - middle
    is_inside = np.abs(offsets) <= MOMENT_FRACTION / 2
    matches = rng.normal(scale=MATCH_NOISE, size=(num_clips, NUM_CLIP_VIEWS)).astype(np.float32)
    matches[:, 0] += 3 * is_inside
    if cue == "matches":
        # The last two views show how far before the moment a clip is, and how far after it.
        matches[:, -2] += 6 * np.maximum(-offsets, 0)
        matches[:, -1] += 6 * np.maximum(offsets, 0)
    span = (middle - MOMENT_FRACTION / 2, middle + MOMENT_FRACTION / 2)
    return Example(matches, torch.eye(NUM_SENTENCES)[sentence_index, None], span, is_inside)


def train_policy(policy, examples, num_steps, rng):
    dataset = PolicyDataset(
        matches=[torch.from_numpy(example.matches) for example in examples],
        sentences=torch.cat([example.sentence for example in examples]),
        spans=np.array([example.span for example in examples]),
    )
    batch_loss = policy.train().objective(dataset, num_steps, rng)
    optimizer = torch.optim.AdamW(policy.parameters(), LEARNING_RATE)
    for _ in range(num_steps):
        optimizer.zero_grad()
        batch_loss().backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        optimizer.step()
    policy.eval()


def run_policy(policy, example, rng):
    budget = Budget(InMemoryFeatures(example.matches, duration=float(len(example.matches))), BUDGET)
    context = SearchContext(
        budget=budget,
        believe=lambda: pytest.fail("this policy needs no localizer"),
        match=lambda features: (torch.from_numpy(features), example.sentence),
        rng=rng,
        has_preview=False,
        knows_gaps=False,
    )
    policy.run(context)
    return Search(example, np.concatenate(budget.rounds))


@cache
def held_out_searches(name, cue):
    torch.manual_seed(SEED)
    rng = np.random.default_rng(SEED)
    training = [generate_example(cue, rng) for _ in range(NUM_TRAINING_EXAMPLES)]
    held_out = [generate_example(cue, rng) for _ in range(NUM_HELD_OUT_EXAMPLES)]
    random_policy = POLICIES.get("random")()
    policy = POLICIES.get(name)(sentence_dim=NUM_SENTENCES).eval()

    random = [run_policy(random_policy, example, rng) for example in held_out]
    untrained = [run_policy(policy, example, rng) for example in held_out]
    train_policy(policy, training, TRAINING_STEPS[name], rng)
    trained = [run_policy(policy, example, rng) for example in held_out]
    return HeldOutSearches(random, untrained, trained, policy)


def landing_rate(searches):
    return np.mean([search.hits.any() for search in searches])


def mean_looks_to_land(searches):
    """A search that never lands counts as one more than its budget."""
    return np.mean([search.hits.argmax() + 1 if search.hits.any() else BUDGET + 1 for search in searches])


@pytest.mark.parametrize("cue", ["matches", "sentence"])
@pytest.mark.parametrize("name", TRAINING_STEPS)
def test_a_trained_policy_lands_in_the_moment_sooner_and_more_often(name, cue):
    searches = held_out_searches(name, cue)
    # Evenly spaced looks, which need no cue, land in at most BUDGET * MOMENT_FRACTION of the videos.
    assert landing_rate(searches.trained) > BUDGET * MOMENT_FRACTION
    for baseline in (searches.random, searches.untrained):
        assert landing_rate(searches.trained) > landing_rate(baseline) + 0.2
        assert mean_looks_to_land(searches.trained) < 0.85 * mean_looks_to_land(baseline)


@pytest.mark.parametrize("cue", ["matches", "sentence"])
def test_action_search_stop_stops_early_and_inside_the_moment(cue):
    searches = held_out_searches("action_search_stop", cue).trained
    assert np.mean([len(search.clips) for search in searches]) < BUDGET / 2
    assert np.mean([len(search.clips) < BUDGET and search.hits[-1] for search in searches]) > 0.85


def test_action_search_spends_its_whole_budget():
    assert all(len(search.clips) == BUDGET for search in held_out_searches("action_search", "matches").trained)


def emits_the_moment(glimpse, example, rng):
    """Whether the first span that the policy emits in a search has an IoU above a half with the moment."""
    decisions = []
    with glimpse.head.register_forward_hook(lambda _, inputs, outputs: decisions.append(Decision.of(outputs[0]))):
        run_policy(glimpse, example, rng)
    emitted_spans = [decision.span.numpy() for decision in decisions if decision.emit > 0]
    return bool(emitted_spans) and iou(emitted_spans[0], np.array(example.span)) > 0.5


def test_glimpse_learns_from_its_reward_to_emit_the_moment():
    # Supervision alone is enough to land in the moment. Only REINFORCE teaches the policy when to emit.
    searches = held_out_searches("glimpse", "sentence")
    rng = np.random.default_rng(SEED)
    successes = [emits_the_moment(searches.trained_policy, search.example, rng) for search in searches.trained]
    assert np.mean(successes) > 0.85
