"""`vslnet_plus_v1`: what model folders of formats 2 and 3 hold if their queries go through a text tower.

Its heads were trained to correct the zero-shot decoder that is in this file, so that decoder must not change.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from typing_extensions import override

from nlvl.data.batches import Batch
from nlvl.models.base import Proposals, register_model
from nlvl.models.layers import span_table
from nlvl.models.layers.grouping import QueryGroups
from nlvl.models.vslnet_plus.ensemble import VSLNetPlus
from nlvl.models.vslnet_plus.settings import VSLNetPlusSettings
from nlvl.models.zero_shot import ZeroShot, ZeroShotOutputs

NAME = "vslnet_plus_v1"

# In clips.
LONGEST_SPAN = 128

# A clip's match is averaged with those of the clips this near, weighted by a softmax of their cosines with it.
POOLING_REACH = 8
POOLING_SHARPNESS = 20.0
# The match at this quantile is a video's usual one.
USUAL_QUANTILE = 0.4
# A scene has ended where no clip this near before an edge is like any this near after it.
SCENE_REACH = 4
# The video's own start and end count as scene changes at this quantile of those within it.
VIDEO_EDGE_QUANTILE = 0.95

# The weights of a span's three terms: its best match, the scene changes at its ends, and its clips' matches.
PEAK_WEIGHT = 8.0
SCENE_WEIGHT = 7.0
INSIDE_WEIGHT = 1.6
# The log odds that a sentence happens are this slope times its best match, less the bias.
PRESENCE_SLOPE = 1.6
PRESENCE_BIAS = 3.7
HIGHLIGHT_SHARPNESS = 8

# These keep a still or blank video from dividing by zero.
SMALLEST_SPREAD = 1e-4
SMALLEST_RANGE = 1e-3

# For the signals that a trained head reads: a change from the previous clip is capped, and then scaled.
LARGEST_CHANGE = 0.6
CHANGE_SCALE = 10
# The best-matching clips are picked by a softmax of this sharpness.
FEEDBACK_SHARPNESS = 3
# A clip's best match among the background sentences is usually about this.
USUAL_BEST_BACKGROUND = 2


class _Matches(NamedTuple):
    """How each clip matches each query, (Q, T), in standard deviations of the background sentences' similarities."""

    raw: Tensor
    pooled: Tensor  # averaged over similar clips nearby
    blended: Tensor  # the mean of those two
    best: Tensor  # (Q, 1), the highest pooled match
    inside: Tensor  # the pooled match, scaled so that the video's usual one is -0.5 and its best +0.5
    best_background: Tensor  # each clip's best match with any background sentence


def local_similarity(clips: Tensor, reach: int) -> Tensor:
    """Compare each clip with those around it.

    Args:
        clips: (V, T, D) unit vectors.
        reach: How many clips to look each way.

    Returns:
        (V, T, 2 * reach + 1) cosines, with the clip itself in the middle, and -1 past the ends of the video.
    """
    similarity = clips.new_full((*clips.shape[:2], 2 * reach + 1), -1.0)
    similarity[..., reach] = 1
    for distance in range(1, min(reach + 1, clips.shape[1])):
        cosines = torch.linalg.vecdot(clips[:, :-distance], clips[:, distance:])
        similarity[:, :-distance, reach + distance] = cosines
        similarity[:, distance:, reach - distance] = cosines
    return similarity


def scene_changes(similarity: Tensor) -> Tensor:
    """Measure how much the scene changes at each edge between clips.

    Args:
        similarity: From `local_similarity`, with a reach of at least twice SCENE_REACH.

    Returns:
        (V, T + 1): one minus the cosine of the most similar pair of nearby clips across each edge.
    """
    num_videos, num_clips, num_neighbours = similarity.shape
    if num_clips == 1:
        return similarity.new_zeros(num_videos, 2)
    middle = num_neighbours // 2
    links = []
    for distance in range(1, SCENE_REACH + 1):
        # The best link from the clip this far before an edge to any of the first clips after it.
        best_link = similarity[..., middle + distance : middle + distance + SCENE_REACH].amax(dim=2)
        links.append(F.pad(best_link, (distance - 1, 0), value=-1)[:, : num_clips - 1])
    inner_edges = 1 - torch.stack(links).amax(dim=0)
    outer_edge = inner_edges.quantile(VIDEO_EDGE_QUANTILE, dim=1, keepdim=True)
    return torch.cat([outer_edge, inner_edges, outer_edge], dim=1)


class SceneDecoder(ZeroShot):
    """Scores a span for its best match, for its clips' matches, and for starting and ending where the scene changes."""

    @override
    def forward(self, batch: Batch) -> ZeroShotOutputs:
        with torch.autocast(batch.features.device.type, enabled=False):
            clips = F.normalize(batch.features, dim=2)
            groups = QueryGroups(batch.video_of, len(clips), clips.device)
            similarity = local_similarity(clips, POOLING_REACH)
            matches = self._match(batch, clips, similarity, groups)
            edges = SCENE_WEIGHT * scene_changes(similarity)[batch.video_index]
            table = self._score_spans(matches, edges)
            presence = PRESENCE_SLOPE * matches.blended.amax(dim=1) - PRESENCE_BIAS
            change = 1 - similarity[..., POOLING_REACH - 1]
            signals = _signals(matches, edges, change[batch.video_index], _feedback(matches, clips, groups))
            highlight = HIGHLIGHT_SHARPNESS * matches.inside
            return ZeroShotOutputs(table, presence[:, None, None], matches.blended, highlight, signals)

    def _match(self, batch: Batch, clips: Tensor, similarity: Tensor, groups: QueryGroups) -> _Matches:
        # Measuring in units of how much everyday sentences differ puts every encoder on one scale.
        background = clips @ self.background.T
        level = background.mean(dim=(1, 2))[:, None]
        spread = background.std(dim=2).mean(dim=1).clamp(min=SMALLEST_SPREAD)[:, None]
        cosines = groups.ungroup(groups.group(batch.tokens.values[:, 0]) @ clips.mT)
        raw = (cosines - level[batch.video_index]) / spread[batch.video_index]
        best_background = ((background.amax(dim=2) - level) / spread)[batch.video_index]

        neighbours = F.pad(raw, (POOLING_REACH, POOLING_REACH)).unfold(1, similarity.shape[2], 1)
        weights = (POOLING_SHARPNESS * similarity).softmax(dim=2)[batch.video_index]
        pooled = (neighbours * weights).sum(dim=2)

        best = pooled.amax(dim=1, keepdim=True)
        usual = pooled.quantile(USUAL_QUANTILE, dim=1, keepdim=True)
        inside = (pooled - (best + usual) / 2) / (best - usual + SMALLEST_RANGE)
        return _Matches(raw, pooled, (raw + pooled) / 2, best, inside, best_background)

    def _score_spans(self, matches: _Matches, edges: Tensor) -> Tensor:
        """(Q, T, K), the log probability of each span."""
        longest = min(self.spec.longest_span or LONGEST_SPAN, matches.raw.shape[1])
        peaks = _peaks(matches.blended, longest)
        # The sum over a span's clips is the running sum at its last clip, less that before its first.
        running_sum = INSIDE_WEIGHT * matches.inside.cumsum(dim=1)
        as_last_clip = edges[:, 1:] + running_sum
        as_first_clip = edges[:, :-1] - running_sum + INSIDE_WEIGHT * matches.inside
        table = PEAK_WEIGHT * peaks
        table += span_table.at_last_clip(as_last_clip, longest, span_table.IMPOSSIBLE)
        table += as_first_clip[..., None]
        table -= table.flatten(1).logsumexp(dim=1)[:, None, None]
        return table

    @override
    def propose(self, batch: Batch) -> Proposals:
        outputs = self(batch)
        proposals = span_table.propose(outputs.table + outputs.presence, outputs.highlight)
        # However sure the best span is, no other scores above what its own best match would.
        start, end = proposals.spans.long().unbind(dim=2)
        longest = outputs.table.shape[2]
        own_peak = _peaks(outputs.strengths, longest).flatten(1).gather(1, start * longest + end - start - 1)
        ceiling = PRESENCE_SLOPE * own_peak - PRESENCE_BIAS
        return proposals._replace(scores=torch.minimum(proposals.scores, ceiling))


@register_model(NAME, VSLNetPlusSettings)
class VSLNetPlusV1(VSLNetPlus):
    """`vslnet_plus` on the `SceneDecoder`."""

    zero_shot_class = SceneDecoder


def _peaks(matches: Tensor, longest: int) -> Tensor:
    """(Q, T, K): the best match within each span."""
    return span_table.at_last_clip(matches, longest).cummax(dim=2).values


def _feedback(matches: _Matches, clips: Tensor, groups: QueryGroups) -> Tensor:
    """(Q, T): each clip's cosine with the best-matching ones, once the video's mean is taken away."""
    centred = F.normalize(clips - clips.mean(dim=1, keepdim=True), dim=2)
    weights = (FEEDBACK_SHARPNESS * matches.blended).softmax(dim=1)
    best_clips = F.normalize(groups.group(weights) @ centred, dim=2)
    return groups.ungroup(best_clips @ centred.mT)


def _signals(matches: _Matches, edges: Tensor, change: Tensor, feedback: Tensor) -> Tensor:
    """(Q, T, 9), each halved or doubled to about unit size."""
    signals = [
        matches.raw / 2,
        matches.pooled / 2,
        matches.inside * 2,
        matches.blended - matches.best,
        edges[:, :-1] / 2,
        edges[:, 1:] / 2,
        CHANGE_SCALE * change.clamp(max=LARGEST_CHANGE) / 2,
        feedback * 2,
        matches.best_background - USUAL_BEST_BACKGROUND,
    ]
    return torch.stack(signals, dim=2)
