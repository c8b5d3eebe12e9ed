"""The record of how features were made."""

from dataclasses import dataclass, field
from typing import Any

# The registered name of the encoder whose features are a video's words.
TRANSCRIPT_ENCODER = "transcript"


@dataclass(frozen=True)
class Provenance:
    """How a set of features was made.

    Features are interchangeable only if their records are equal. `source` and `precision` are not compared.

    Attributes:
        encoder: The kind of encoder, such as "clip" or "i3d", or any name for features of your own.
        seconds_per_row: The length of a clip, in seconds.
        weights: A hash of the content of the encoder's weights, if it has any.
        preprocessing: The settings that turn a clip into the encoder's input, as JSON values.
        source: Where the weights were loaded from: a hub name or a path.
        precision: The number format that the encoder ran in, such as "float32" or "int8".
    """

    encoder: str
    seconds_per_row: float
    weights: str | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)
    source: str | None = field(default=None, compare=False)
    precision: str | None = field(default=None, compare=False)

    @property
    def is_clip_family(self) -> bool:
        """Whether `feature_extraction.encoders.clip` made the features."""
        return self.encoder in ("clip", "preview")

    @property
    def is_timed_text(self) -> bool:
        """Whether the features are those of a transcript, and not of pictures."""
        return self.encoder == TRANSCRIPT_ENCODER

    def __str__(self) -> str:
        details = [f"a row per {self.seconds_per_row:g} s"]
        if self.weights:
            details.append(f"weights {self.weights:.8}")
        details += [f"{name} {value}" for name, value in self.preprocessing.items() if value]
        return f"{self.source or self.encoder} ({', '.join(details)})"
