"""Teaching the learned search policies, once the localizer is trained. Places are shares of the video."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Bernoulli, Normal
from torch.nn import functional as F
from tqdm import trange

from feature_extraction.errors import InputError
from nlvl.data.searches import read_searches
from nlvl.search import LEARNED
from nlvl.search.action_search import STEPS, ActionSearch
from nlvl.search.glimpse import GLIMPSES, Decision, Glimpse
from nlvl.search.walker import spread
from nlvl.spans import iou
from nlvl.training.config import Config
from nlvl.training.plus import PlusRecipe
from nlvl.training.recipe import Recipe

log = logging.getLogger(__name__)

BATCH, LEARNING_RATE, LONGEST_SEARCH = 128, 4e-3, 24
# Rewards: a right span, a wrong one, none at all, and (not in the paper) a first glimpse inside the moment.
RIGHT, WRONG, SILENT, LANDED = 1.0, -0.1, -0.3, 0.5


@dataclass(frozen=True)
class Lessons:
    """Queries on training videos, with every clip's match worked out by maps that were fitted without that video."""

    matches: Tensor  # (all rows of all queries, OBSERVED)
    firsts: Tensor
    lengths: Tensor
    sentences: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, recipe: PlusRecipe, asked: Sequence[tuple[int, str]]) -> "Lessons":
        matches, sentences, network = [], [], recipe.network
        for video, group in groupby(asked, key=lambda pair: pair[0]):
            _, own = network.sentences(recipe.model.text.tokens([query for _, query in group]).to(recipe.device))
            matches += list(
                network.matcher.observe(recipe.rows(recipe.videos[video][0]), own, recipe.maps(video)[0]).cpu()
            )
            sentences.append(own.cpu())
        lengths = torch.tensor([len(one) for one in matches])
        return cls(torch.cat(matches), lengths.cumsum(0) - lengths, lengths, torch.cat(sentences))

    def see(self, chosen: Tensor, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        lengths = self.lengths[chosen]
        rows = torch.minimum((places * lengths).long().clamp(min=0), lengths - 1)
        return self.matches[self.firsts[chosen] + rows], (rows + 0.5) / lengths, self.sentences[chosen]


def scripted_search(span: np.ndarray, rng: np.random.Generator) -> list[float]:
    """A stand-in for a person: from anywhere, jump part of the way or a little too far, until inside the moment."""
    places = [rng.random()]
    while len(places) < LONGEST_SEARCH and not span[0] <= places[-1] <= span[1]:
        way = span.mean() - places[-1]
        places.append(float(np.clip(places[-1] + way * rng.uniform(0.2, 1.4) + rng.normal() * 0.04, 0, 1)))
    return places


def imitation_loss(policy: ActionSearch, lessons: Lessons, searches: Sequence[tuple[int, list[float]]]) -> Tensor:
    """The likelihood of each next place, and cross-entropy on whether a search ends here."""
    picked = [searches[at] for at in torch.randint(len(searches), (BATCH,)).tolist()]
    chosen, lengths = torch.tensor([one for one, _ in picked]), torch.tensor([len(places) for _, places in picked])
    longest = int(lengths.max())
    places = torch.tensor([path + path[-1:] * (longest + 1 - len(path)) for _, path in picked])
    state, outs = None, []
    for step in range(longest):
        out, state = policy(*lessons.see(chosen, places[:, step]), state)
        outs.append(out)
    onward, doubt, arrived = torch.stack(outs, dim=1).unbind(dim=2)
    left = lengths[:, None] - torch.arange(longest)
    loss = -Normal(onward.sigmoid(), spread(doubt)).log_prob(places[:, 1:])
    loss = loss + policy.stops * F.binary_cross_entropy_with_logits(arrived, (left == 1).float(), reduction="none")
    return loss[left > 0].mean()


def reinforce_loss(policy: Glimpse, lessons: Lessons, spans: Tensor) -> Tensor:
    """The span and its confidence are supervised; where to look and whether to emit follow the reward."""
    chosen = torch.randint(len(spans), (BATCH,))
    truth, place, state = spans[chosen], torch.rand(BATCH), None
    running, landed = torch.ones(BATCH, dtype=torch.bool), torch.zeros(BATCH, dtype=torch.bool)
    supervised, rewards, log_chances, baselines, alive = [], [], [], [], []
    for step in range(GLIMPSES):
        out, state = policy(*lessons.see(chosen, place), state)
        decision = Decision.of(out)
        right = torch.from_numpy(iou(decision.span.detach().numpy(), truth.numpy()) > 0.5)
        judged = F.binary_cross_entropy_with_logits(decision.confidence, right.float())
        placed = -Normal(decision.span.mean(dim=1), decision.deviation).log_prob(truth.mean(dim=1)).mean()
        supervised.append(10 * F.mse_loss(decision.span, truth) + placed + judged)
        emitting, looking = (
            Bernoulli(logits=decision.emit),
            Normal(decision.onward, decision.deviation.detach()),
        )
        emitted, place = emitting.sample(), looking.sample()
        goes_on = (emitted == 0) & (step < GLIMPSES - 1)
        lands = goes_on & ~landed & (truth[:, 0] <= place) & (place <= truth[:, 1])
        reward = torch.where(emitted > 0, torch.where(right, RIGHT, WRONG), SILENT * (step == GLIMPSES - 1))
        rewards.append((reward + LANDED * lands) * running)
        log_chances.append(emitting.log_prob(emitted) + looking.log_prob(place) * goes_on)
        baselines.append(decision.baseline)
        alive.append(running)
        running, landed = running & goes_on, landed | lands
    advantage = torch.stack(rewards).flip(0).cumsum(0).flip(0) - torch.stack(baselines)
    reinforced = (advantage.square() - advantage.detach() * torch.stack(log_chances)) * torch.stack(alive)
    return torch.stack(supervised).mean() + reinforced.sum(dim=0).mean()


def human_searches(path: Path, recipe: Recipe) -> tuple[list[tuple[int, str]], list[tuple[int, list[float]]]]:
    """The distinct (video, query) pairs of the searches on training videos, and each search's pair and places."""
    numbers = {rows[0].video: number for number, rows in enumerate(recipe.videos)}
    every = read_searches(path)
    if not (usable := [search for search in every if search.video in numbers]):
        raise InputError(f"{path}: none of its {len(every)} searches is on a training video")
    asked = {pair: at for at, pair in enumerate(sorted({(numbers[search.video], search.query) for search in usable}))}
    searches = []
    for search in usable:
        places = np.array(search.times[-4 * LONGEST_SEARCH :]) / (recipe.videos[numbers[search.video]][0].duration or 1)
        searches.append((asked[numbers[search.video], search.query], places.clip(0, 1).tolist()))
    return list(asked), searches


def fit_policies(config: Config, recipe: Recipe) -> None:
    if not config.search.learn:
        return
    assert isinstance(recipe, PlusRecipe)
    lessons = Lessons.of(recipe, [(video.number, query) for video in recipe.whole for query in video.queries])
    spans = np.concatenate([video.spans / recipe.lengths[video.number] for video in recipe.whole])
    for name in config.search.learn:
        torch.manual_seed(config.seed)
        policy, rng = LEARNED[name](recipe.network.matcher.width), np.random.default_rng(config.seed)
        loss: Callable[[], Tensor]
        if isinstance(policy, Glimpse):
            loss = partial(reinforce_loss, policy, lessons, torch.from_numpy(spans).float())
        else:
            own, teacher = lessons, "a scripted searcher"
            if config.search.human:
                asked, searches = human_searches(Path(config.search.human).expanduser(), recipe)
                own, teacher = Lessons.of(recipe, asked), "people"
            else:
                drawn = rng.integers(len(spans), size=40 * config.search.steps).tolist()
                searches = [(at, scripted_search(spans[at], rng)) for at in drawn]
            # Where moments fill much of their videos no search is long, and all are kept.
            kept = [search for search in searches if policy.stops or len(search[1]) >= STEPS] or searches
            log.info("%s imitates %d searches by %s", name, len(kept), teacher)
            policy.by_people.fill_(bool(config.search.human))
            loss = partial(imitation_loss, policy, own, kept)
        optimizer = torch.optim.AdamW(policy.parameters(), LEARNING_RATE)
        for step in trange(config.search.steps, desc=name, delay=2, leave=False, disable=None):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / config.search.steps)
            optimizer.zero_grad()
            loss().backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
            optimizer.step()
        recipe.model.policies[name] = policy.eval()
