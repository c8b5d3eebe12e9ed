"""The part of `vslnet_plus` that is fitted in closed form: linear maps from a video's rows to sentence space.

A network that learns from a few thousand moments soon recognizes its training rows, and then trusts a match far more
than new videos deserve. Ridge regression can be refitted without any given video at almost no cost, so the network
is trained on matches that are as unreliable as the ones it will meet. `nlvl.training.ridge` does the fitting.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# A row is mapped to the sentence of the moment that it is: inside, early in, late in, just before, and just after.
ROW_VIEWS = 5
# The last view is the whole video's: what its sentences are about.
VIEWS = ROW_VIEWS + 1
OBSERVED = ROW_VIEWS
SENTENCE_WIDTH = 128
# In a video of this many rows, half of the mean row is taken for scenery. In a short one, the mean is the action.
SCENERY_ROWS = 30
# Directions that hold over this share of a typical video's variance are damped: they are mostly camera and place.
DOMINANT_SHARE = 1 / 32

# A map of rows, and a map of a video's mean row.
Maps = tuple[Tensor, Tensor]


def scenery_share(rows: int) -> float:
    return rows / (rows + SCENERY_ROWS)


def unit(x: Tensor) -> Tensor:
    """Scale vectors to a mean square of one."""
    return F.normalize(x, dim=-1) * x.shape[-1] ** 0.5


class Matcher(nn.Module):
    row_mean: Tensor
    row_scale: Tensor
    sentence_mean: Tensor
    sentence_scale: Tensor
    sentence_basis: Tensor
    row_map: Tensor
    video_map: Tensor
    gain: Tensor

    def __init__(self, feature_width: int, text_width: int) -> None:
        super().__init__()
        self.width = min(SENTENCE_WIDTH, text_width)
        for name, start in {
            "row_mean": torch.zeros(feature_width),
            "row_scale": torch.ones(feature_width),
            "sentence_mean": torch.zeros(text_width),
            "sentence_scale": torch.ones(()),
            "sentence_basis": torch.eye(text_width, self.width),
            "row_map": torch.zeros(feature_width, ROW_VIEWS * self.width),
            "video_map": torch.zeros(feature_width, self.width),
            "gain": torch.ones(VIEWS),
        }.items():
            self.register_buffer(name, start)

    def sentences(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Sentence vectors standardized, and whitened to unit vectors in the space that rows are mapped to."""
        centred = vectors - self.sentence_mean
        return centred / self.sentence_scale, F.normalize(centred @ self.sentence_basis, dim=-1)

    def standardize(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """(..., T, width) to the rows without their video's scenery, and the video's mean row."""
        x = (rows - self.row_mean) / self.row_scale
        mean = x.mean(dim=-2, keepdim=True)
        return x - scenery_share(x.shape[-2]) * mean, unit(mean)

    def observe(self, rows: Tensor, sentences: Tensor, row_map: Tensor | None = None) -> Tensor:
        """(Q, T, OBSERVED): how rows (T, width), each taken alone, match whitened sentences (Q, sentence width)."""
        views = unit((rows - self.row_mean) / self.row_scale) @ (self.row_map if row_map is None else row_map)
        return 4 * torch.einsum("tvw,qw->qtv", views.unflatten(1, (ROW_VIEWS, -1)), sentences) * self.gain[:ROW_VIEWS]

    @staticmethod
    def damp(x: Tensor) -> Tensor:
        """Shrink a direction of variance v within the video by k / (k + v). Solved on the smaller side of `x`."""
        count, width = x.shape[-2:]
        narrow = x if count <= width else x.mT
        system = narrow @ narrow.mT / (count * width * DOMINANT_SHARE)
        system.diagonal(dim1=-2, dim2=-1).add_(1)
        damped = torch.cholesky_inverse(torch.linalg.cholesky_ex(system).L) @ narrow
        return unit(damped if count <= width else damped.mT)

    def forward(self, rows: Tensor, maps: Sequence[Maps] | None = None) -> tuple[Tensor, Tensor]:
        """Videos (V, T, width) to their standardized rows, and their views (V, T, VIEWS, sentence width).

        `maps`, one for each video, stand in for the fitted ones.
        """
        with torch.autocast(rows.device.type, enabled=False):
            x, means = self.standardize(rows)
            damped = self.damp(x)
            if maps is None:
                local, whole = damped @ self.row_map, means @ self.video_map
            else:
                local = torch.stack([video @ row_map for video, (row_map, _) in zip(damped, maps)])
                whole = torch.stack([mean @ video_map for mean, (_, video_map) in zip(means, maps)])
            views = torch.cat([local, whole.expand(-1, x.shape[1], -1)], dim=2).unflatten(2, (VIEWS, -1))
            return x, views.mul_(self.gain[:, None])
