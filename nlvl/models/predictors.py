"""VSLNet's span predictors: query-aware rows (Q, T, width) in, start and end logits (Q, T) out."""

from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.models.encoders import CMF
from nlvl.models.layers import layer_norm
from nlvl.models.packing import Padded


class BoundaryHead(nn.Module):
    """Linear, ReLU, linear on [state, input], without building that concatenation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, 1)

    def forward(self, state: Tensor, x: Tensor) -> Tensor:
        for_state, for_input = self.hidden.weight.chunk(2, dim=1)
        hidden = F.linear(state.flatten(0, 1), for_state, self.hidden.bias).addmm(x.flatten(0, 1), for_input.T)
        return self.output(hidden.relu_()).view(x.shape[:2])


class RecurrentPredictor(nn.Module):
    """One-way LSTMs, which need no mask: padding comes after every real row."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.start_states, self.end_states = nn.LSTM(width, width), nn.LSTM(width, width)
        self.start, self.end = BoundaryHead(width), BoundaryHead(width)

    def forward(self, rows: Padded) -> tuple[Tensor, Tensor]:
        x = rows.values.transpose(0, 1).contiguous()
        states = self.start_states(x)[0]
        return self.start(states, x).T, self.end(self.end_states(states)[0], x).T


class TransformerPredictor(nn.Module):
    """One encoder, applied twice."""

    def __init__(self, encoder: CMF, width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.start_norm, self.end_norm = layer_norm(width), layer_norm(width)
        self.start, self.end = BoundaryHead(width), BoundaryHead(width)

    def forward(self, rows: Padded) -> tuple[Tensor, Tensor]:
        (start,) = self.encoder(rows)
        (end,) = self.encoder(rows._replace(values=start))
        return self.start(self.start_norm(start), rows.values), self.end(self.end_norm(end), rows.values)
