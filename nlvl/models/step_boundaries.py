"""Step boundaries after MT-GBD (Ji et al., 2022): attention within the video and the speech, then across them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from feature_extraction.errors import InputError
from nlvl.models.base import InputSpec, ModelSettings, Network, register_model
from nlvl.models.layers import signals
from nlvl.models.layers.blocks import ConvBlock, Dropout, layer_norm
from nlvl.models.layers.query_embeddings import SentenceVector
from nlvl.models.layers.ridge_projection import RidgeMaps, RidgeProjection, rms_normalize
from nlvl.models.layers.unet import TemporalUNet

NUM_HEADS = 4
# Attention head h favours clips within about REACH_RATIO ** h of each other.
REACH_RATIO = 4.0
LOWEST_DISTANCE_BIAS = -30
UNET_LEVELS = 3
# The two logits of a clip: that a step starts in it, and that one is going on.
STARTS, GOES_ON = range(2)


@dataclass
class StepsSettings(ModelSettings):
    """The hyperparameters of the boundary model.

    Attributes:
        width: The hidden dimension.
        members: How many networks are trained side by side and averaged.
        dropout: The rate within the network.
        feature_dropout: The rate on the features.
        transcript: Read transcripts, if the training videos have any.
    """

    name: str = "steps"
    width: int = 48
    members: int = 3
    dropout: float = 0.1
    feature_dropout: float = 0.5
    transcript: bool = True

    def __post_init__(self) -> None:
        if self.width < 1 or self.width % NUM_HEADS or self.members < 1:
            raise InputError(f"model.width must be a multiple of {NUM_HEADS}, and model.members at least 1")
        if not (0 <= self.dropout < 1 and 0 <= self.feature_dropout < 1):
            raise InputError("model.dropout and model.feature_dropout must be at least 0 and below 1")


def _distance_bias(num_clips: int, device: torch.device) -> Tensor:
    """(1, NUM_HEADS, T, T): a penalty on attention logits that is linear in distance (ALiBi), in place of positions."""
    positions = torch.arange(num_clips, device=device)
    distances = (positions[:, None] - positions).abs()
    reaches = REACH_RATIO ** torch.arange(NUM_HEADS, device=device)
    return (-distances / reaches[:, None, None]).clamp(min=LOWEST_DISTANCE_BIAS)[None]


def _split_heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (NUM_HEADS, -1)).transpose(1, 2)


class _Attention(nn.Module):
    """Pre-norm, residual multi-head attention from one sequence to another of the same length."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.norm = layer_norm(dim)
        self.other_norm = layer_norm(dim)
        self.dropout = Dropout(dropout)
        self.query = nn.Linear(dim, dim)
        self.key_value = nn.Linear(dim, 2 * dim)
        self.output = nn.Linear(dim, dim)

    def forward(self, x: Tensor, other: Tensor, bias: Tensor) -> Tensor:
        queries = self.query(self.norm(x))
        keys, values = self.key_value(self.other_norm(other)).chunk(2, dim=2)
        attended = F.scaled_dot_product_attention(
            _split_heads(queries), _split_heads(keys), _split_heads(values), bias.to(queries.dtype)
        )
        return self.dropout(self.output(attended.transpose(1, 2).flatten(2)), residual=x)


class _Member(nn.Module):
    """One network of the ensemble."""

    def __init__(self, settings: StepsSettings, spec: InputSpec) -> None:
        super().__init__()
        dim = settings.width
        dropout = settings.dropout
        self.from_clips = nn.Sequential(Dropout(settings.feature_dropout), nn.Linear(spec.feature_dim, dim))
        self.from_signals = nn.Linear(signals.NUM_STEP_SIGNALS + signals.NUM_POSITION_SIGNALS, dim)
        self.conv = ConvBlock(dim, dropout)
        self.video_attention = _Attention(dim, dropout)
        self.use_transcript = spec.use_transcript
        if self.use_transcript:
            self.from_speech = nn.Sequential(Dropout(dropout), nn.Linear(spec.text.dim, dim), ConvBlock(dim, 0.0))
            self.speech_attention = _Attention(dim, dropout)
            self.cross_attention = _Attention(dim, dropout)
        self.head = nn.Sequential(TemporalUNet(dim, UNET_LEVELS), layer_norm(dim), nn.Linear(dim, 2))

    def forward(self, features: Tensor, clip_signals: Tensor, speech: Tensor, bias: Tensor) -> Tensor:
        video = self.conv(self.from_signals(clip_signals) + self.from_clips(features))
        video = self.video_attention(video, video, bias)
        if self.use_transcript:
            speech = self.from_speech(speech)
            speech = self.speech_attention(speech, speech, bias)
            video = self.cross_attention(video + speech, speech, bias)
        return self.head(video)


@register_model("steps", StepsSettings)
class StepNetwork(Network):
    """An ensemble that finds where steps start.

    Its members share a ridge projection from each clip to the names of the steps around it, so that a change of
    meaning can be told from a change of camera.

    Args:
        settings: The hyperparameters.
        spec: The dimensions of the inputs, and whether there are transcripts.
    """

    task = "steps"
    default_text = "transformers"
    takes_sentences = True

    def __init__(self, settings: StepsSettings, spec: InputSpec) -> None:
        super().__init__(settings, spec)
        self.sentence_vector = SentenceVector(spec.text)
        self.projection = RidgeProjection(spec.feature_dim, spec.text.dim)
        self.members = nn.ModuleList(_Member(settings, spec) for _ in range(settings.members))

    def forward(
        self,
        features: Tensor,
        speech: Tensor,
        maps: Sequence[RidgeMaps] | None = None,
        use_features: Tensor | None = None,
    ) -> Tensor:
        """Score each clip.

        Args:
            features: (V, T, D).
            speech: (V, T, text dim), the sentence vectors of what is said during each clip, or zeros.
            maps: In training, for each video, ridge maps that were fitted without it.
            use_features: In training, (V,). Where it is false, the video is read through its signals alone.

        Returns:
            Logits (members, V, T, 2), indexed by STARTS and GOES_ON.
        """
        num_videos, num_clips, _ = features.shape
        features, views = self.projection(features, maps)
        position = signals.position_signals(num_clips, features.device).expand(num_videos, -1, -1)
        clip_signals = torch.cat([signals.step_signals(features, views), position], dim=2)
        bias = _distance_bias(num_clips, features.device)
        if use_features is not None:
            features = torch.where(use_features[:, None, None], features, 0.0)
        speech = rms_normalize(speech)
        return torch.stack([member(features, clip_signals, speech, bias) for member in self.members])
