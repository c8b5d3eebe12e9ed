"""The learned part of `vslnet_plus`: from rows, sentences and cues to a score for every span."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from feature_extraction.errors import InputError
from nlvl.models import cues, span_table, zero_shot
from nlvl.models.layers import ConvBlock, Dropout, layer_norm
from nlvl.models.network import Shape
from nlvl.models.pyramid import Pyramid

# The learned match between a row and a sentence is read in this many slices of their vectors.
SLICES = 8
# The cues also reach a span's score directly, past the norms that hide how strong a match is. The gain lets those
# few weights grow to their size within a short run.
DIRECT_GAIN = 4.0


@dataclass
class PlusSettings:
    name: str = "vslnet_plus"
    scorers: int | None = None
    width: int = 128
    head_width: int = 48
    levels: int = 4
    dropout: float = 0.1
    feature_dropout: float = 0.5
    closed_form: bool = True
    learned_match: bool = True
    sub_row: bool = True
    expected_iou: bool = True
    blind: bool = False

    def __post_init__(self) -> None:
        if min(self.width, self.head_width) < 1 or self.width % SLICES or self.levels < 0:
            raise InputError(f"model.width must be a multiple of {SLICES}, head_width positive, levels at least 0")
        if not (0 <= self.dropout < 1 and 0 <= self.feature_dropout < 1):
            raise InputError("model.dropout and model.feature_dropout must be at least 0 and below 1")
        if self.scorers is not None and self.scorers < 1:
            raise InputError("model.scorers must be at least 1")


class Inputs(NamedTuple):
    """All that no gradient reaches, made once for all scorers."""

    rows: Tensor  # (V, T, feature width), standardized
    sentences: Tensor  # (Q, text width), standardized
    video_cues: Tensor
    query_cues: Tensor
    video: Tensor  # (Q,) index into V
    by_video: cues.ByVideo
    gaps: Tensor | None
    start: zero_shot.Reading | None  # what the features say with no training


class Outputs(NamedTuple):
    table: Tensor  # (Q, T, K) log odds of each span against "it does not happen"
    highlight: Tensor  # (Q, T) logits
    shifts: Tensor  # (Q, T, 2) from a row's own start and end to the moment's, within half a row
    rows: Tensor  # (V, T, width) unit vectors, to compare with `embed`ded sentences


class Scorer(nn.Module):
    def __init__(self, settings: PlusSettings, shape: Shape) -> None:
        super().__init__()
        width, head, dropout = settings.width, settings.head_width, settings.dropout
        self.settings, self.longest_span, self.frugal = settings, shape.longest_span, shape.frugal
        self.video = nn.Sequential(
            Dropout(settings.feature_dropout),
            nn.Linear(shape.feature_width, width),
            ConvBlock(width, dropout),
            layer_norm(width),
        )
        self.row_embedding = nn.Linear(width, width)
        self.text = nn.Sequential(Dropout(dropout), nn.Linear(shape.text.width, width))
        self.text_residual = nn.Sequential(
            layer_norm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )
        self.background = nn.Parameter(torch.randn(1, width))
        self.from_rows = nn.Sequential(nn.Linear(width, head), Dropout(dropout))
        self.from_position = nn.Linear(cues.POSITION_CUES, head)
        self.from_sentence = nn.Linear(width, 2 * head)
        self.from_video_cues = nn.Linear(cues.VIDEO_CUES, head, bias=False)
        self.from_matches = nn.Linear(cues.QUERY_CUES + SLICES + 1, head, bias=False)
        self.pyramid = Pyramid(head, settings.levels)
        self.output = nn.Sequential(layer_norm(head), nn.Linear(head, 6))
        self.direct = nn.Linear(cues.QUERY_CUES, 1, bias=False)
        self.length_prior = nn.Linear(width, span_table.LENGTH_BUMPS)
        self.absent = nn.Parameter(torch.tensor(3.0))
        nn.init.zeros_(self.length_prior.weight)
        nn.init.zeros_(self.direct.weight)
        self.from_gaps = nn.Linear(2, 2 * head, bias=False) if shape.budgeted else None
        if self.from_gaps:
            nn.init.zeros_(self.from_gaps.weight)
        if shape.text.kind == "tower":
            # Untrained, the scorer adds nothing to the zero-shot reading.
            self.from_start = nn.Linear(zero_shot.CUES, head, bias=False)
            self.trust = nn.Parameter(torch.zeros(()))
            self.shared_prior = nn.Parameter(torch.zeros(span_table.LENGTH_BUMPS))
            for parameter in (self.absent, self.length_prior.bias, *self.output[1].parameters()):
                nn.init.zeros_(parameter)

    def embed(self, sentences: Tensor) -> Tensor:
        text = self.text(sentences)
        return text + self.text_residual(text)

    def forward(self, inputs: Inputs, use_learned: Tensor) -> Outputs:
        """Where `use_learned` (Q,) is false, only the cues are read."""
        (videos, length, _), device = inputs.rows.shape, inputs.rows.device
        text, video = self.embed(inputs.sentences * (not self.frugal)), self.video(inputs.rows)
        use_learned = use_learned & (not self.frugal)
        rows = F.normalize(self.row_embedding(video), dim=2)
        probes = inputs.by_video.spread(F.normalize(text, dim=1))
        slices = torch.einsum("vtsc,vqsc->vqts", rows.unflatten(2, (SLICES, -1)), probes.unflatten(2, (SLICES, -1)))
        slices = inputs.by_video.gather(slices)
        learned = torch.cat([slices * 3 * SLICES**0.5, slices.sum(dim=2, keepdim=True) * 6], dim=2)
        # Each video twice: without and with what has been learned of its rows.
        place = self.from_position(cues.position_cues(length, device)).expand(videos, -1, -1)
        contexts = torch.cat([place, place + self.from_rows(video)])
        scale, shift = self.from_sentence(text)[:, None].chunk(2, dim=2)
        h = self.from_matches(torch.cat([inputs.query_cues, learned * use_learned[:, None, None]], dim=2))
        h = h + self.from_video_cues(inputs.video_cues).index_select(0, inputs.video) + shift
        h = torch.addcmul(h, contexts.index_select(0, inputs.video + videos * use_learned), 1 + scale)
        if inputs.start:
            h = h + self.from_start(inputs.start.cues)
        if self.from_gaps and inputs.gaps is not None:
            trust, mark = self.from_gaps(inputs.gaps).index_select(0, inputs.video).chunk(2, dim=2)
            h = torch.addcmul(h + mark, h, trust)
        out = self.output(self.pyramid(h)).float()
        with torch.autocast(device.type, enabled=False):
            start, end, highlight, inside, *shifts = out.permute(2, 0, 1).contiguous()
            inside = inside + highlight + DIRECT_GAIN * self.direct(inputs.query_cues.float()).squeeze(2)
            longest = min(self.longest_span or length, length)
            prior = self.length_prior(text.float())
            if inputs.start:
                prior, highlight = prior + DIRECT_GAIN * self.shared_prior, highlight + inputs.start.highlight
            table = span_table.span_table(start - self.absent, end, inside, prior, longest)
            if inputs.start:
                table = (
                    table + inputs.start.presence + inputs.start.table.clamp(min=-60) * (DIRECT_GAIN * self.trust).exp()
                )
        return Outputs(table, highlight, 0.49 * torch.stack(shifts, dim=2).tanh() * self.settings.sub_row, rows)
