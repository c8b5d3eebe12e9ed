"""Writing captions with S2VT."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nlvl.inference.model import Model
from nlvl.models.s2vt import S2VT
from nlvl.text.vocabulary import Vocabulary

MOMENTS_PER_BATCH = 64


@torch.no_grad()
def write_captions(model: Model[S2VT], moments: Sequence[Tensor], beam: int | None = None) -> list[str]:
    """Caption moments.

    Args:
        model: A captioner.
        moments: Each (frames, D), from `nlvl.chapters.sampling.sample_span`.
        beam: The width of the beam search, by default the model's own. One is greedy.

    Returns:
        A sentence for each.
    """
    assert isinstance(model.text, Vocabulary)
    word_ids = []
    for first in range(0, len(moments), MOMENTS_PER_BATCH):
        batch = torch.stack(list(moments[first : first + MOMENTS_PER_BATCH])).to(model.device)
        word_ids += model.network.decode(batch, beam or model.network.settings.beam)
    return model.text.decode(word_ids)
