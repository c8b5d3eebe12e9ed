"""Training the learned search policies, once the localizer is trained."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from feature_extraction.errors import InputError
from nlvl.data.searches import read_searches
from nlvl.search import LearnedPolicy, PolicyDataset, learned_policies
from nlvl.search.policy_dataset import Trajectory
from nlvl.training.recipes import ridge
from nlvl.training.recipes.vslnet_plus import VSLNetPlusRecipe

LEARNING_RATE = 4e-3
MAX_GRADIENT_NORM = 1.0
# Of a person's search, only this many last steps are imitated.
LONGEST_HUMAN_SEARCH = 96

# A training video's index in the recipe, and a sentence.
VideoQuery = tuple[int, str]


def fit_policies(
    recipe: VSLNetPlusRecipe, names: Sequence[str], num_steps: int, seed: int, human_file: Path | None = None
) -> dict[str, LearnedPolicy]:
    """Train some learned policies for a localizer.

    Args:
        recipe: The localizer's.
        names: The policies' registered names.
        num_steps: For each.
        seed: The run's.
        human_file: A Human Searches CSV, for the policies that imitate.

    Returns:
        The trained policies, by name.
    """
    moments = _moment_dataset(recipe)
    policies = {}
    for name in names:
        torch.manual_seed(seed)
        policy = learned_policies()[name](recipe.network.projection.sentence_dim)
        data = _human_dataset(recipe, human_file) if human_file and policy.imitates else moments
        policies[name] = fit_policy(policy, data, num_steps, np.random.default_rng(seed))
    return policies


def fit_policy(policy: LearnedPolicy, data: PolicyDataset, num_steps: int, rng: np.random.Generator) -> LearnedPolicy:
    """Train one policy with AdamW, at a rate that falls linearly. It takes seconds, so it has no checkpoints.

    Args:
        policy: Changed in place.
        data: What it learns from.
        num_steps: How many batches.
        rng: For the policy's own use.

    Returns:
        The policy, in evaluation mode.
    """
    next_loss = policy.objective(data, num_steps, rng)
    optimizer = torch.optim.AdamW(policy.parameters(), LEARNING_RATE)
    for step in trange(num_steps, desc=policy.name, delay=2, leave=False, disable=None):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / num_steps)
        optimizer.zero_grad()
        next_loss().backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
    return policy.eval()


@torch.no_grad()
def _match(recipe: VSLNetPlusRecipe, pairs: Sequence[VideoQuery]) -> tuple[list[Tensor], Tensor]:
    """Each pair's out-of-fold matches, and the queries' whitened vectors. The pairs of a video are adjacent."""
    device = recipe.model.device
    matches: list[Tensor] = []
    sentences = []
    for video, group in groupby(pairs, key=lambda pair: pair[0]):
        tokens = recipe.model.text.tokens([query for _, query in group])
        _, whitened = recipe.network.encode_sentences(tokens.to(device))
        features = recipe.features_of(recipe.videos[video].annotations[0]).to(device)
        clip_map = recipe.maps.get(video, device).clip_map
        matches += recipe.network.projection.match_clips(features, whitened, clip_map).cpu().unbind()
        sentences.append(whitened.cpu())
    return matches, torch.cat(sentences)


def _moment_dataset(recipe: VSLNetPlusRecipe) -> PolicyDataset:
    pairs = []
    positions = []
    for index, video in enumerate(recipe.videos):
        queries, spans = ridge.moments_of(video)
        pairs += [(index, query) for query in queries]
        positions.append(spans / video.num_clips)
    return PolicyDataset(*_match(recipe, pairs), spans=np.concatenate(positions))


def _human_dataset(recipe: VSLNetPlusRecipe, path: Path) -> PolicyDataset:
    video_index = {video.annotations[0].video: index for index, video in enumerate(recipe.videos)}
    all_searches = read_searches(path)
    searches = [search for search in all_searches if search.video in video_index]
    if not searches:
        raise InputError(f"{path}: none of its {len(all_searches)} searches is on a training video")
    pairs = sorted({(video_index[search.video], search.query) for search in searches})
    pair_index = {pair: index for index, pair in enumerate(pairs)}
    trajectories = []
    for search in searches:
        video = video_index[search.video]
        duration = recipe.videos[video].annotations[0].duration or 1
        positions = np.array(search.times[-LONGEST_HUMAN_SEARCH:]) / duration
        trajectories.append(Trajectory(pair_index[video, search.query], positions.clip(0, 1).tolist()))
    return PolicyDataset(*_match(recipe, pairs), human_searches=trajectories)
