"""The record of how features were made."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Provenance:
    """How feature rows were made. Rows are interchangeable only when the first four are equal."""

    encoder: str
    seconds_per_row: float
    weights: str | None = None  # a key of their content
    preprocessing: dict[str, Any] = field(default_factory=dict)
    source: str | None = field(default=None, compare=False)  # where the weights were: a hub name or a path
    precision: str | None = field(default=None, compare=False)

    @property
    def is_clip_family(self) -> bool:
        """Whether `feature_extraction.encoders.clip` made the features."""
        return self.encoder in ("clip", "preview")

    def __str__(self) -> str:
        details = [f"a row per {self.seconds_per_row:g} s"]
        details += [f"weights {self.weights:.8}"] if self.weights else []
        details += [f"{name} {value}" for name, value in self.preprocessing.items() if value]
        return f"{self.source or self.encoder} ({', '.join(details)})"
