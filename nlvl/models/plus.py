"""`vslnet_plus`, the default model: one closed-form match, read by a few scorers that are averaged."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from nlvl.data.batches import Batch, Movable, Tokens
from nlvl.models import cues, span_table
from nlvl.models.matching import Maps, Matcher
from nlvl.models.network import Proposals, Shape, SpanNetwork
from nlvl.models.queries import SentenceVector
from nlvl.models.scorer import Inputs, Outputs, PlusSettings, Scorer
from nlvl.models.zero_shot import ZeroShot


@dataclass(frozen=True)
class Handicap(Movable):
    """What makes a training video as hard as a new one."""

    maps: tuple[Maps, ...]  # for each video, closed-form maps that were fitted without it
    noise: Tensor  # (V, T, width), laid over the rows that the learned match sees
    use_learned: Tensor  # (scorers, Q), false where only the cues may be read


class VSLNetPlus(SpanNetwork):
    takes_padding = False
    takes_sentences = True

    def __init__(self, settings: PlusSettings, shape: Shape) -> None:
        super().__init__()
        self.settings = settings
        self.zero_shot_only = shape.zero_shot_only
        self.sentence = SentenceVector(shape.text)
        self.matcher = Matcher(shape.feature_width, shape.text.width)
        self.scorers = nn.ModuleList(Scorer(settings, shape) for _ in range(shape.scorers))
        self.zero_shot = ZeroShot(settings, shape) if shape.text.kind == "tower" else None

    def sentences(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Queries as the scorers take them, and as the closed-form match does."""
        return self.matcher.sentences(self.sentence(tokens))

    def forward(self, batch: Batch, handicap: Handicap | None = None) -> list[Outputs]:
        seen = torch.zeros_like(batch.features) if self.settings.blind else batch.features
        rows, views = self.matcher(seen, handicap.maps if handicap else None)
        views = views if self.settings.closed_form else torch.zeros_like(views)
        by_video = cues.ByVideo(batch.video_of, len(rows), rows.device)
        standardized, whitened = self.sentences(batch.tokens)
        found = cues.video_cues(rows, views), cues.query_cues(rows, views, whitened, by_video)
        start = self.zero_shot(replace(batch, features=seen)) if self.zero_shot else None
        rows = rows + handicap.noise if handicap and not self.settings.blind else rows
        inputs = Inputs(rows, standardized, *found, batch.video_index, by_video, batch.gaps, start)
        allowed = (
            handicap.use_learned
            if handicap
            else batch.video_index.new_ones(len(self.scorers), len(batch.video_index)).bool()
        )
        return [scorer(inputs, use & self.settings.learned_match) for scorer, use in zip(self.scorers, allowed)]

    def propose(self, batch: Batch) -> Proposals:
        if self.zero_shot and self.zero_shot_only:
            return self.zero_shot.propose(batch)
        out = Outputs(*(sum(others, first) / len(self.scorers) for first, *others in zip(*self(batch))))
        return span_table.propose(out.table, out.highlight, out.shifts, self.settings.expected_iou)
