"""S2VT (Venugopalan et al., 2015): two stacked LSTMs that read a clip's rows and then write its sentence."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from feature_extraction.errors import InputError
from nlvl.models.layers import Dropout
from nlvl.models.network import Shape
from nlvl.text.vocabulary import PAD, UNKNOWN

# The id of padding also marks a sentence's beginning and its end.
EDGE = PAD
State = tuple[Tensor, Tensor]


@dataclass
class S2VTSettings:
    name: str = "s2vt"
    embedding: int = 256
    width: int = 256
    frames: int = 8
    dropout: float = 0.3
    beam: int = 3
    longest: int = 40
    first_stream: float | None = None

    def __post_init__(self) -> None:
        if min(self.embedding, self.width, self.frames, self.beam, self.longest) < 1 or not 0 <= self.dropout < 1:
            raise InputError("model.embedding, width, frames, beam and longest must be 1 or more, and dropout below 1")
        if not 0 <= (self.first_stream or 0) <= 1:
            raise InputError("model.first_stream must be between 0 and 1")


class _Stack(nn.Module):
    def __init__(self, settings: S2VTSettings, feature_width: int, words: int) -> None:
        super().__init__()
        self.frames, self.words = nn.Linear(feature_width, settings.embedding), nn.Embedding(words, settings.embedding)
        self.first = nn.LSTM(settings.embedding, settings.width, batch_first=True)
        self.second = nn.LSTM(settings.width + settings.embedding, settings.width, batch_first=True)
        self.output, self.dropout = nn.Linear(settings.width, words), Dropout(settings.dropout)
        for lstm in (self.first, self.second):
            # With its forget gates open, an LSTM still holds the clip when the words begin.
            nn.init.constant_(lstm.get_parameter("bias_ih_l0")[settings.width : 2 * settings.width], 2.0)

    def read(self, rows: Tensor, words: int) -> tuple[Tensor, State]:
        """The first LSTM's outputs while `words` words are written, and the second's state after the last row."""
        count = rows.shape[1]
        lower = self.dropout(self.first(F.pad(self.frames(self.dropout(rows)), (0, 0, 0, words)))[0])
        return lower[:, count:], self.second(F.pad(lower[:, :count], (0, self.words.embedding_dim)))[1]

    def write(self, lower: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        upper, state = self.second(torch.cat([lower, self.dropout(self.words(previous))], dim=2), state)
        return self.output(self.dropout(upper)), state


class S2VT(nn.Module):
    """One stack for each feature stream. Their word probabilities are averaged with the weights `fusion`."""

    task: ClassVar[str] = "captions"
    takes_sentences: ClassVar[bool] = False
    mean: Tensor
    scale: Tensor
    fusion: Tensor

    def __init__(self, settings: S2VTSettings, shape: Shape) -> None:
        super().__init__()
        self.settings, self.widths = settings, shape.streams or [shape.feature_width]
        self.stacks = nn.ModuleList(_Stack(settings, width, shape.text.words) for width in self.widths)
        self.register_buffer("mean", torch.zeros(shape.feature_width))
        self.register_buffer("scale", torch.ones(shape.feature_width))
        self.register_buffer("fusion", torch.full((len(self.widths),), 1 / len(self.widths)))

    def _streams(self, clips: Tensor) -> list[tuple[_Stack, Tensor]]:
        parts = ((clips - self.mean) / self.scale).split(self.widths, dim=2)
        return [(stack, part) for stack, part in zip(self.stacks, parts) if isinstance(stack, _Stack)]

    def forward(self, clips: Tensor, words: Tensor) -> Tensor:
        """Clips (B, frames, width) and their sentences (B, L) to logits (streams, B, L + 1, vocabulary)."""
        previous, logits = F.pad(words, (1, 0), value=EDGE), []
        for stack, rows in self._streams(clips):
            lower, state = stack.read(rows, previous.shape[1])
            logits.append(stack.write(lower, previous, state)[0])
        return torch.stack(logits)

    def decode(self, clips: Tensor, beam: int) -> list[list[int]]:
        """Each clip's likeliest sentence per word, among `beam` kept at each step. A beam of one is greedy search."""
        count, longest, streams = len(clips), self.settings.longest, self._streams(clips)
        reads = [stack.read(rows, longest) for stack, rows in streams]
        own = torch.arange(count, device=clips.device).repeat_interleave(beam)
        states = [(hidden[:, own], memory[:, own]) for _, (hidden, memory) in reads]
        words, done = own.new_full((count * beam, 1), EDGE), own.new_zeros(count * beam, dtype=torch.bool)
        totals = F.pad(clips.new_zeros(count, 1), (0, beam - 1), value=-torch.inf).flatten()
        for step in range(longest):
            chances: Tensor = clips.new_zeros(())
            for at, ((stack, _), (lower, _)) in enumerate(zip(streams, reads)):
                logits, states[at] = stack.write(lower[own, step : step + 1], words[:, -1:], states[at])
                chances = chances + self.fusion[at] * logits[:, 0].softmax(dim=1)
            chances[:, UNKNOWN] = 0
            chances[:, EDGE] *= step > 0
            chances[done] = 0
            chances[done, EDGE] = 1
            best, index = (totals[:, None] + chances.log()).view(count, -1).topk(beam, dim=1)
            totals, word, parent = (
                best.flatten(),
                index.flatten() % chances.shape[1],
                index.flatten() // chances.shape[1],
            )
            parent = parent + own * beam
            words, done = torch.cat([words[parent], word[:, None]], dim=1), word == EDGE
            states = [(hidden[:, parent], memory[:, parent]) for hidden, memory in states]
            if done.all():
                break
        winners = (totals / (1 + (words != EDGE).sum(dim=1))).view(count, beam).argmax(dim=1)
        chosen = words.view(count, beam, -1)[torch.arange(count), winners]
        return [[word for word in sentence if word != EDGE] for sentence in chosen.tolist()]
