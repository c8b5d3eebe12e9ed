"""Frame Glimpses (Yeung et al., 2016): an agent that decides where to look next, and when to emit a span."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Bernoulli, Normal
from torch.nn import functional as F
from typing_extensions import override

from nlvl.search.policy import SearchContext, register_policy
from nlvl.search.policy_dataset import PolicyDataset
from nlvl.search.recurrent import BATCH_SIZE, RecurrentPolicy, sample_position, to_deviation
from nlvl.spans import iou

GLIMPSES_PER_EPISODE = 6
# Untrained, a candidate span covers sigmoid(-LENGTH_BIAS) of the video, about an eighth.
LENGTH_BIAS = 2
# The next glimpse is aimed within this fraction of the video from the candidate's middle.
LARGEST_SIDESTEP = 0.1

# An emitted span is right above this IoU.
RIGHT_IOU = 0.5
REWARD_RIGHT = 1.0
REWARD_WRONG = -0.1
REWARD_NOTHING_EMITTED = -0.3
# For the first glimpse that lands inside the moment. The paper has no such reward.
REWARD_LANDING = 0.5
SPAN_LOSS_WEIGHT = 10


class Decision(NamedTuple):
    """The agent's outputs at one step. Positions are fractions of the video.

    Attributes:
        span: (..., 2) the candidate.
        confidence: The logit that the candidate is right.
        emit: The logit of emitting it now.
        next_position: The mean of the next glimpse's position.
        deviation: The standard deviation of that, and of the candidate's middle.
        baseline: The reward that is still expected.
    """

    span: Tensor
    confidence: Tensor
    emit: Tensor
    next_position: Tensor
    deviation: Tensor
    baseline: Tensor

    @classmethod
    def of(cls, outputs: Tensor) -> Self:
        """Interpret the network's outputs.

        Args:
            outputs: (..., 7).

        Returns:
            The decision.
        """
        middle_logit, length_logit, confidence, emit, sidestep, deviation_logit, baseline = outputs.unbind(dim=-1)
        middle = middle_logit.sigmoid()
        half_length = (length_logit - LENGTH_BIAS).sigmoid() / 2
        span = torch.stack([middle - half_length, middle + half_length], dim=-1)
        # The next glimpse is taken relative to the candidate, so that supervising one also steers the other.
        next_position = middle.detach() + LARGEST_SIDESTEP * sidestep.tanh()
        return cls(span, confidence, emit, next_position, to_deviation(deviation_logit), baseline)


@register_policy("glimpse")
class Glimpse(RecurrentPolicy):
    """Runs episodes from random starts. The two ends of an emitted span are looked at, for the localizer to judge.

    Args:
        sentence_dim: The dimension of a query's whitened vector.
    """

    def __init__(self, sentence_dim: int) -> None:
        super().__init__(sentence_dim, num_outputs=7)

    @override
    def run(self, context: SearchContext) -> None:
        budget = context.budget
        while budget.left:
            position = context.rng.random()
            state = None
            for _ in range(min(GLIMPSES_PER_EPISODE, budget.left)):
                outputs, state = self.step(context, position, state)
                decision = Decision.of(outputs)
                position = sample_position(decision.next_position, decision.deviation, context.rng)
                if decision.emit > 0:
                    for boundary in decision.span.tolist()[: budget.left]:
                        budget.look([budget.nearest_unseen(boundary)])
                    break

    @override
    def objective(self, data: PolicyDataset, num_steps: int, rng: np.random.Generator) -> Callable[[], Tensor]:
        return partial(self._episode_loss, data, torch.tensor(data.spans, dtype=torch.float32))

    def _episode_loss(self, data: PolicyDataset, spans: Tensor) -> Tensor:
        """Run a batch of episodes. The candidate is supervised; where to look and whether to emit follow the reward."""
        queries = torch.randint(len(spans), (BATCH_SIZE,))
        truth = spans[queries]
        positions = torch.rand(BATCH_SIZE)
        state = None
        is_running = torch.ones(BATCH_SIZE, dtype=torch.bool)
        has_landed = torch.zeros(BATCH_SIZE, dtype=torch.bool)
        supervised_losses = []
        steps = []
        for glimpse in range(GLIMPSES_PER_EPISODE):
            outputs, state = self(*data.observe(queries, positions), state)
            decision = Decision.of(outputs)
            is_right = torch.from_numpy(iou(decision.span.detach().numpy(), truth.numpy()) > RIGHT_IOU)
            supervised_losses.append(_supervised_loss(decision, truth, is_right))

            emitting = Bernoulli(logits=decision.emit)
            looking = Normal(decision.next_position, decision.deviation.detach())
            emitted = emitting.sample()
            positions = looking.sample()
            is_last = glimpse == GLIMPSES_PER_EPISODE - 1
            goes_on = torch.zeros_like(is_running) if is_last else emitted == 0
            lands = goes_on & ~has_landed & (truth[:, 0] <= positions) & (positions <= truth[:, 1])

            reward_if_emitted = torch.where(is_right, REWARD_RIGHT, REWARD_WRONG)
            reward = torch.where(emitted > 0, reward_if_emitted, REWARD_NOTHING_EMITTED if is_last else 0.0)
            reward = reward + torch.where(lands, REWARD_LANDING, 0.0)
            log_prob = emitting.log_prob(emitted) + torch.where(goes_on, looking.log_prob(positions), 0.0)
            steps.append((torch.where(is_running, reward, 0.0), log_prob, decision.baseline, is_running))
            is_running = is_running & goes_on
            has_landed = has_landed | lands

        return torch.stack(supervised_losses).mean() + _reinforce_loss(*map(torch.stack, zip(*steps)))


def _supervised_loss(decision: Decision, truth: Tensor, is_right: Tensor) -> Tensor:
    confidence_loss = F.binary_cross_entropy_with_logits(decision.confidence, is_right.float())
    middle_loss = -Normal(decision.span.mean(dim=1), decision.deviation).log_prob(truth.mean(dim=1)).mean()
    return SPAN_LOSS_WEIGHT * F.mse_loss(decision.span, truth) + middle_loss + confidence_loss


def _reinforce_loss(rewards: Tensor, log_probs: Tensor, baselines: Tensor, is_running: Tensor) -> Tensor:
    """REINFORCE with a learned baseline. Each argument is (glimpses, episodes)."""
    returns = rewards.flip(0).cumsum(0).flip(0)
    advantages = returns - baselines
    losses = advantages.square() - advantages.detach() * log_probs
    return torch.where(is_running, losses, 0.0).sum(dim=0).mean()
