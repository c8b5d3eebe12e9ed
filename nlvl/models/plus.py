"""`vslnet_plus`, the default model. docs/models.md describes it."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from feature_extraction.errors import InputError
from nlvl.data.batches import Batch, Movable, Tokens
from nlvl.models import cues, span_table
from nlvl.models.layers import ConvBlock, Dropout, layer_norm
from nlvl.models.matching import Maps, Matcher
from nlvl.models.network import Proposals, Shape, SpanNetwork
from nlvl.models.pyramid import Pyramid
from nlvl.models.queries import SentenceVector

# The learned match between a row and a sentence is read in this many slices of their vectors.
SLICES = 8
# The cues also reach a span's score directly, past the norms that hide how strong a match is. The gain lets those
# few weights grow to their size within a short run.
DIRECT_GAIN = 4.0


@dataclass
class PlusSettings:
    name: str = "vslnet_plus"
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


@dataclass(frozen=True)
class Handicap(Movable):
    """What makes a training video as hard as a new one."""

    maps: tuple[Maps, ...]  # for each video, closed-form maps that were fitted without it
    noise: Tensor  # (V, T, width), laid over the rows that the learned match sees
    use_learned: Tensor  # (Q,), false where only the cues may be read


class Outputs(NamedTuple):
    table: Tensor  # (Q, T, K) log odds of each span against "it does not happen"
    highlight: Tensor  # (Q, T) logits
    shifts: Tensor  # (Q, T, 2) from a row's own start and end to the moment's, within half a row
    rows: Tensor  # (V, T, width) unit vectors, to compare with `embed`ded sentences


class VSLNetPlus(SpanNetwork):
    takes_padding = False
    takes_sentences = True

    def __init__(self, settings: PlusSettings, shape: Shape) -> None:
        super().__init__()
        width, head, dropout = settings.width, settings.head_width, settings.dropout
        self.settings, self.longest_span = settings, shape.longest_span
        self.sentence = SentenceVector(shape.text)
        self.matcher = Matcher(shape.feature_width, shape.text.width)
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

    def embed(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Queries as the learned match sees them, and as the closed-form one does."""
        standardized, whitened = self.matcher.sentences(self.sentence(tokens))
        text = self.text(standardized)
        return text + self.text_residual(text), whitened

    def forward(self, batch: Batch, handicap: Handicap | None = None) -> Outputs:
        seen = torch.zeros_like(batch.rows) if self.settings.blind else batch.rows
        x, views = self.matcher(seen, handicap.maps if handicap else None)
        views = views if self.settings.closed_form else torch.zeros_like(views)
        by_video = cues.ByVideo(batch.video_of, len(x), x.device)
        text, whitened = self.embed(batch.tokens)
        video = self.video(x + handicap.noise if handicap and not self.settings.blind else x)
        rows = F.normalize(self.row_embedding(video), dim=2)
        slices = torch.einsum(
            "vtsc,vqsc->vqts",
            rows.unflatten(2, (SLICES, -1)),
            by_video.spread(F.normalize(text, dim=1)).unflatten(2, (SLICES, -1)),
        )
        slices = by_video.gather(slices)
        learned = torch.cat([slices * 3 * SLICES**0.5, slices.sum(dim=2, keepdim=True) * 6], dim=2)
        with torch.no_grad():
            video_cues, query_cues = cues.video_cues(x, views), cues.query_cues(x, views, whitened, by_video)
        # Each video twice: without and with what the network has learned of its rows.
        place = self.from_position(cues.position_cues(x.shape[1], x.device)).expand(len(x), -1, -1)
        contexts = torch.cat([place, place + self.from_rows(video)])
        use_learned = handicap.use_learned if handicap else torch.ones_like(batch.video, dtype=torch.bool)
        use_learned = use_learned & self.settings.learned_match
        scale, shift = self.from_sentence(text)[:, None].chunk(2, dim=2)
        h = self.from_matches(torch.cat([query_cues, learned * use_learned[:, None, None]], dim=2))
        h = h + self.from_video_cues(video_cues).index_select(0, batch.video) + shift
        h = torch.addcmul(h, contexts.index_select(0, batch.video + len(x) * use_learned), 1 + scale)
        out = self.output(self.pyramid(h)).float()
        with torch.autocast(x.device.type, enabled=False):
            start, end, highlight, inside, *shifts = out.permute(2, 0, 1).contiguous()
            inside = inside + DIRECT_GAIN * self.direct(query_cues.float()).squeeze(2)
            longest = min(self.longest_span or x.shape[1], x.shape[1])
            prior = self.length_prior(text.float())
            table = span_table.span_table(start - self.absent, end, inside + highlight, prior, longest)
        return Outputs(table, highlight, 0.49 * torch.stack(shifts, dim=2).tanh() * self.settings.sub_row, rows)

    def propose(self, batch: Batch) -> Proposals:
        """A span's score is the log odds that the sentence happens at all, plus the log of its expected overlap."""
        out = self(batch)
        first, last, scores = span_table.candidates(out.table)
        start, end = first + out.shifts[..., 0].gather(1, first), last + 1 + out.shifts[..., 1].gather(1, last)
        spans = torch.stack([start, end], dim=2).clamp(0, batch.rows.shape[1])
        fit = (
            span_table.log_expected_overlap(spans, scores) if self.settings.expected_iou else scores.log_softmax(dim=1)
        )
        return Proposals(spans, out.table.flatten(1).logsumexp(dim=1, keepdim=True) + fit, out.highlight.sigmoid())
