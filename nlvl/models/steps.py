"""Step boundaries after MT-GBD (Ji et al., 2022): attention within the video and the speech, then across them."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from feature_extraction.errors import InputError
from nlvl.models import cues
from nlvl.models.layers import ConvBlock, Dropout, layer_norm
from nlvl.models.matching import Maps, Matcher
from nlvl.models.network import Shape
from nlvl.models.pyramid import Pyramid
from nlvl.models.queries import SentenceVector

HEADS = 4


@dataclass
class StepsSettings:
    name: str = "steps"
    width: int = 48
    members: int = 3
    dropout: float = 0.1
    feature_dropout: float = 0.5
    transcript: bool = True

    def __post_init__(self) -> None:
        if self.width < 1 or self.width % HEADS or self.members < 1:
            raise InputError(f"model.width must be a multiple of {HEADS}, and model.members at least 1")
        if not (0 <= self.dropout < 1 and 0 <= self.feature_dropout < 1):
            raise InputError("model.dropout and model.feature_dropout must be at least 0 and below 1")


class Attention(nn.Module):
    """Pre-norm and residual. Each head favours nearby rows, over a reach of its own, which stands in for positions."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.other_norm, self.dropout = layer_norm(width), layer_norm(width), Dropout(dropout)
        self.query, self.key_value, self.output = (nn.Linear(width, times * width) for times in (1, 2, 1))

    def forward(self, x: Tensor, other: Tensor, nearness: Tensor) -> Tensor:
        parts = self.query(self.norm(x)), *self.key_value(self.other_norm(other)).chunk(2, dim=2)
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, nearness.to(q.dtype))
        return self.dropout(self.output(attended.transpose(1, 2).flatten(2)), onto=x)


class _Member(nn.Module):
    def __init__(self, settings: StepsSettings, shape: Shape) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout
        self.from_rows = nn.Sequential(Dropout(settings.feature_dropout), nn.Linear(shape.feature_width, width))
        self.from_cues = nn.Linear(cues.STEP_CUES + cues.POSITION_CUES, width)
        self.local, self.within_video = ConvBlock(width, dropout), Attention(width, dropout)
        self.listens = shape.listens
        if self.listens:
            self.from_speech = nn.Sequential(Dropout(dropout), nn.Linear(shape.text.width, width), ConvBlock(width, 0))
            self.within_speech, self.across = Attention(width, dropout), Attention(width, dropout)
        self.head = nn.Sequential(Pyramid(width, levels=3), layer_norm(width), nn.Linear(width, 2))

    def forward(self, rows: Tensor, found: Tensor, speech: Tensor, nearness: Tensor) -> Tensor:
        x = self.local(self.from_cues(found) + self.from_rows(rows))
        x = self.within_video(x, x, nearness)
        if self.listens:
            heard = self.from_speech(speech)
            heard = self.within_speech(heard, heard, nearness)
            x = self.across(x + heard, heard, nearness)
        return self.head(x)


class StepNetwork(nn.Module):
    """A few members are trained apart and averaged. They share the closed-form match of `vslnet_plus`, here from a row
    to the names of the steps around it, so that a change of meaning can be told from a change of view.
    """

    task: ClassVar[str] = "steps"
    takes_sentences: ClassVar[bool] = True

    def __init__(self, settings: StepsSettings, shape: Shape) -> None:
        super().__init__()
        self.sentence = SentenceVector(shape.text)
        self.matcher = Matcher(shape.feature_width, shape.text.width)
        self.members = nn.ModuleList(_Member(settings, shape) for _ in range(settings.members))

    def forward(
        self, rows: Tensor, speech: Tensor, maps: tuple[Maps, ...] | None = None, share: Tensor | None = None
    ) -> Tensor:
        """Rows (V, T, width) and speech (V, T, text width) to logits (members, V, T, 2): a step starts, one goes on.

        `maps` are as in `Handicap`. Where `share` (V,) is zero, only the cues are read.
        """
        rows, views = self.matcher(rows, maps)
        place = cues.position_cues(rows.shape[1], rows.device).expand(len(rows), -1, -1)
        found = torch.cat([cues.step_cues(rows, views), place], dim=2)
        steps = torch.arange(rows.shape[1], device=rows.device)
        reaches = 4.0 ** torch.arange(HEADS, device=rows.device)
        nearness = (-(steps[:, None] - steps).abs() / reaches[:, None, None]).clamp(min=-30)[None]
        rows = rows if share is None else rows * share[:, None, None]
        speech = F.normalize(speech, dim=2) * speech.shape[2] ** 0.5
        return torch.stack([member(rows, found, speech, nearness) for member in self.members])
