"""VSLNet's conditioned span predictors, from query-aware clips to start and end logits."""

from torch import Tensor, nn
from torch.nn import functional as F

from nlvl.models.layers.blocks import layer_norm
from nlvl.models.vslnet.packing import Padded
from nlvl.models.vslnet.sequence_encoders import CMF


class BoundaryHead(nn.Module):
    """Linear, ReLU and linear on [state, clip], without building that concatenation.

    Args:
        dim: Of a state, and of a clip.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * dim, dim)
        self.output = nn.Linear(dim, 1)

    def forward(self, states: Tensor, clips: Tensor) -> Tensor:
        """Score each clip as a boundary.

        Args:
            states: (Q, T, dim), or (T, Q, dim).
            clips: Like `states`.

        Returns:
            Logits over the first two axes.
        """
        state_weight, clip_weight = self.hidden.weight.chunk(2, dim=1)
        hidden = F.linear(states.flatten(0, 1), state_weight, self.hidden.bias)
        hidden = hidden.addmm(clips.flatten(0, 1), clip_weight.T)
        return self.output(hidden.relu_()).view(clips.shape[:2])


class RecurrentPredictor(nn.Module):
    """One LSTM gives the start states, and a second over those gives the end states.

    Both run forwards only, so they need no mask: padding comes after every real clip.

    Args:
        dim: Of the clips and the states.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.start_lstm = nn.LSTM(dim, dim)
        self.end_lstm = nn.LSTM(dim, dim)
        self.start_head = BoundaryHead(dim)
        self.end_head = BoundaryHead(dim)

    def forward(self, clips: Padded) -> tuple[Tensor, Tensor]:
        """Predict.

        Args:
            clips: (Q, T, dim).

        Returns:
            Start logits and end logits, each (Q, T).
        """
        time_first = clips.values.transpose(0, 1).contiguous()
        start_states, _ = self.start_lstm(time_first)
        start_logits = self.start_head(start_states, time_first).T
        end_states, _ = self.end_lstm(start_states)
        end_logits = self.end_head(end_states, time_first).T
        return start_logits, end_logits


class TransformerPredictor(nn.Module):
    """One encoder gives the start states, and applied again to those, the end states.

    Args:
        encoder: Its own, not shared with the rest of the network.
        dim: Of the clips and the states.
    """

    def __init__(self, encoder: CMF, dim: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.start_norm = layer_norm(dim)
        self.end_norm = layer_norm(dim)
        self.start_head = BoundaryHead(dim)
        self.end_head = BoundaryHead(dim)

    def forward(self, clips: Padded) -> tuple[Tensor, Tensor]:
        """Predict.

        Args:
            clips: (Q, T, dim).

        Returns:
            Start logits and end logits, each (Q, T).
        """
        (start_states,) = self.encoder(clips)
        (end_states,) = self.encoder(clips._replace(values=start_states))
        start_logits = self.start_head(self.start_norm(start_states), clips.values)
        end_logits = self.end_head(self.end_norm(end_states), clips.values)
        return start_logits, end_logits
