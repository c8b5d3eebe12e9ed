"""VSLNet's span predictors: query-aware rows in, start and end logits out."""

from torch import Tensor, nn

from nlvl.models.encoders import CMF
from nlvl.models.layers import JoinedLinear, layer_norm


class RecurrentStates(nn.Module):
    """One-way LSTMs, which need no mask: padding comes after every real row."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.start, self.end = (nn.LSTM(width, width) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        start = self.start(x.transpose(0, 1))[0]
        return start.transpose(0, 1), self.end(start)[0].transpose(0, 1)


class TransformerStates(nn.Module):
    """One encoder, applied twice."""

    def __init__(self, encoder: CMF, width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.start_norm, self.end_norm = layer_norm(width), layer_norm(width)

    def forward(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        start = self.encoder(x, mask)
        return self.start_norm(start), self.end_norm(self.encoder(start, mask))


class BoundaryHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = JoinedLinear(width)
        self.output = nn.Linear(width, 1)

    def forward(self, state: Tensor, x: Tensor) -> Tensor:
        return self.output(self.hidden(state, x).relu()).squeeze(2)
