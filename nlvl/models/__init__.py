"""The networks, as plain `nn.Module`s, and what a model from another package builds on. See docs/extending.md.

Shapes are written with V for videos, T for clips, D for the features' dimension, Q for queries and L for tokens.
"""

from nlvl.data.batches import Batch

# Importing a model's module registers it.
from nlvl.models import s2vt, step_boundaries, vslnet, vslnet_plus  # noqa: F401
from nlvl.models.base import MODELS, InputSpec, ModelSettings, Network, Proposals, SpanNetwork, register_model
from nlvl.models.layers.blocks import AttentionPool, ConvBlock, mask_logits
from nlvl.models.layers.query_embeddings import query_embedding

__all__ = [
    "MODELS",
    "AttentionPool",
    "Batch",
    "ConvBlock",
    "InputSpec",
    "ModelSettings",
    "Network",
    "Proposals",
    "SpanNetwork",
    "mask_logits",
    "query_embedding",
    "register_model",
]
