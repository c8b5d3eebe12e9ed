"""Spans from a video-text encoder's similarities alone. Nothing is learned; docs/models.md has the method."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.data.batches import Batch
from nlvl.models import span_table
from nlvl.models.cues import ByVideo
from nlvl.models.network import Proposals, Shape, SpanNetwork

WINDOW, LONGEST_SPAN = 2048, 128
# A row's match is averaged with those of look-alikes this near, and a scene has ended if no row this near is alike.
ALIKE_REACH, SCENE_REACH = 8, 4
ALIKE_SHARPNESS = 20.0
PEAK_WEIGHT, SCENE_WEIGHT, INSIDE_WEIGHT = 8.0, 7.0, 1.6
# The log odds that a sentence happens are this slope times its best match, less the bias.
PRESENCE_SLOPE, PRESENCE_BIAS = 1.6, 3.7
CUES = 9


@dataclass
class ZeroShotSettings:
    name: str = "zero_shot"


class Reading(NamedTuple):
    table: Tensor  # (Q, T, K) the log chance of each span, if the sentence happens
    presence: Tensor  # (Q, 1, 1) the log odds that it does
    peaks: Tensor  # (Q, T, K) the best match within each span
    highlight: Tensor  # (Q, T) logits
    cues: Tensor  # (Q, T, CUES) what the table was made of


def likeness(rows: Tensor, reach: int) -> Tensor:
    """(V, T, 2 reach + 1): each unit row's cosine with the rows around it, and -1 past the ends."""
    near = rows.new_full((*rows.shape[:2], 2 * reach + 1), -1.0)
    near[..., reach] = 1
    for step in range(1, min(reach + 1, rows.shape[1])):
        near[:, :-step, reach + step] = near[:, step:, reach - step] = torch.linalg.vecdot(
            rows[:, :-step], rows[:, step:]
        )
    return near


def scene_changes(near: Tensor) -> Tensor:
    """(V, T + 1): at each row edge, how unlike the most alike pair of rows across it is."""
    count, middle = near.shape[1], near.shape[2] // 2
    if count == 1:
        return near.new_zeros(len(near), 2)
    links = [
        F.pad(near[..., middle + back : middle + back + SCENE_REACH].amax(dim=2), (back - 1, 0), value=-1)[
            :, : count - 1
        ]
        for back in range(1, SCENE_REACH + 1)
    ]
    inner = 1 - torch.stack(links).amax(dim=0)
    ends = inner.quantile(0.95, dim=1, keepdim=True)
    return torch.cat([ends, inner, ends], dim=1)


class ZeroShot(SpanNetwork):
    """A span scores for its best match, for rows nearer the video's best match than its usual one, and for starting
    and ending where the scene changes.
    """

    takes_padding = False
    takes_sentences = True

    def __init__(self, settings: object, shape: Shape) -> None:
        super().__init__()
        self.longest_span = shape.longest_span or LONGEST_SPAN
        self.background = nn.Parameter(torch.zeros(shape.text.words, shape.feature_width), requires_grad=False)

    def forward(self, batch: Batch) -> Reading:
        with torch.autocast(batch.features.device.type, enabled=False):
            rows, by_video = (
                F.normalize(batch.features, dim=2),
                ByVideo(batch.video_of, len(batch.features), batch.features.device),
            )
            # In units of how much everyday sentences differ, which puts every encoder on one scale.
            everyday = rows @ self.background.T
            level, spread = everyday.mean(dim=(1, 2)), everyday.std(dim=2).mean(dim=1).clamp(min=1e-4)
            cosines = by_video.gather(by_video.spread(batch.tokens.values[:, 0]) @ rows.mT)
            match = (cosines - level[batch.video_index, None]) / spread[batch.video_index, None]
            near = likeness(rows, ALIKE_REACH)
            around = F.pad(match, (ALIKE_REACH, ALIKE_REACH)).unfold(1, near.shape[2], 1)
            pooled = (around * (ALIKE_SHARPNESS * near).softmax(dim=2)[batch.video_index]).sum(dim=2)
            best, usual = pooled.amax(dim=1, keepdim=True), pooled.quantile(0.4, dim=1, keepdim=True)
            inside = (pooled - (best + usual) / 2) / (best - usual + 1e-3)
            edges, sums = SCENE_WEIGHT * scene_changes(near)[batch.video_index], INSIDE_WEIGHT * inside.cumsum(dim=1)
            longest, both = min(self.longest_span, rows.shape[1]), (match + pooled) / 2
            peaks = span_table.by_length(both, longest).cummax(dim=2).values
            table = PEAK_WEIGHT * peaks
            table += span_table.by_length(edges[:, 1:] + sums, longest, span_table.IMPOSSIBLE)
            table += (edges[:, :-1] - sums + INSIDE_WEIGHT * inside)[..., None]
            presence = PRESENCE_SLOPE * both.amax(dim=1) - PRESENCE_BIAS
            table -= table.flatten(1).logsumexp(dim=1)[:, None, None]
            steps = 10 * (1 - near[..., ALIKE_REACH - 1]).clamp(max=0.6)[batch.video_index]
            cues = [match / 2, pooled / 2, 2 * inside, both - best, edges[:, :-1] / 2, edges[:, 1:] / 2, steps / 2]
            looks = F.normalize(rows - rows.mean(dim=1, keepdim=True), dim=2)
            alike = F.normalize(by_video.spread((3 * both).softmax(dim=1)) @ looks, dim=2) @ looks.mT
            common = (everyday.amax(dim=2) - level[:, None]) / spread[:, None]
            cues += [2 * by_video.gather(alike), common[batch.video_index] - 2]
            return Reading(table, presence[:, None, None], peaks, 8 * inside, torch.stack(cues, dim=2))

    def propose(self, batch: Batch) -> Proposals:
        table, presence, peaks, highlight, _ = self(batch)
        found = span_table.propose(table + presence, highlight)
        # However sure the best span is, no other scores above what its own best match would.
        first, end = found.spans.long().unbind(dim=2)
        own = peaks.flatten(1).gather(1, first * peaks.shape[2] + end - first - 1)
        return found._replace(scores=torch.minimum(found.scores, PRESENCE_SLOPE * own - PRESENCE_BIAS))
