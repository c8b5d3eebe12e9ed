"""The model folder. Loading one reads JSON and safetensors, and never runs code from it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from feature_extraction.encoders import encoder_of
from feature_extraction.encoders.protocol import Encoder
from feature_extraction.errors import InputError
from feature_extraction.files import atomic, read_text, write_text
from feature_extraction.released import ARRAY_SUFFIXES
from feature_extraction.store import Provenance
from feature_extraction.timeline import Grid
from nlvl.data.records import Span, parse_json
from nlvl.models import Settings, build_network, settings_from, zero_shot
from nlvl.models.network import Shape
from nlvl.models.queries import TextShape
from nlvl.scoring.calibration import Calibration
from nlvl.search import LEARNED
from nlvl.text import QueryEncoder, pretrained
from nlvl.text.tower import TowerText
from nlvl.text.vocabulary import Vocabulary

FORMAT = 2
# Lower than a trained model's, since it must also serve footage that it was not calibrated on.
ZERO_SHOT_THRESHOLD = 0.15
MODEL_FILE, WEIGHTS_FILE, DATA_FILE = "model.json", "weights.safetensors", "data.json"


@dataclass(frozen=True)
class FeatureRecord:
    """What is known of the features that a model was trained on."""

    provenance: list[Provenance] = field(default_factory=list)
    normalize: bool = False
    seconds_per_row: float | None = None

    def require(self, provenance: list[Provenance], where: str) -> None:
        if self.provenance and provenance and provenance != self.provenance:
            ours, theirs = (" + ".join(map(str, streams)) for streams in (self.provenance, provenance))
            raise InputError(f"{where}: these features come from {theirs}, but the model was trained on {ours}")

    def lazy_encoder(self, device: torch.device | str, weights: str | None = None) -> Callable[[], Encoder]:
        @cache
        def build() -> Encoder:
            if len(self.provenance) != 1:
                what = "several joined streams" if self.provenance else "features made elsewhere"
                raise InputError(
                    f"the model was trained on {what}, so it cannot encode a video; "
                    f"give it features of the same kind ({', '.join(ARRAY_SUFFIXES)})"
                )
            return encoder_of(self.provenance[0], weights, str(device))

        return build


@dataclass
class Model:
    """All that is needed to predict."""

    settings: Settings
    shape: Shape
    network: Any
    text: QueryEncoder
    features: FeatureRecord
    encoder: Callable[[], Encoder]  # built when it is first needed
    calibration: Calibration | None = None
    policies: dict[str, nn.Module] = field(default_factory=dict)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def require(self, task: str) -> Self:
        if self.network.task != task:
            raise InputError(f"this takes a model for {task}, and {self.settings.name} is one for {self.network.task}")
        return self

    def save(self, folder: Path) -> None:
        """The description is written last: a folder that has one is complete."""
        self.text.save(folder)
        for file, module in (
            {WEIGHTS_FILE: self.network} | {_policy_file(k): v for k, v in self.policies.items()}
        ).items():
            with atomic(folder / file) as temporary:
                temporary.write_bytes(save({k: v.detach().cpu().contiguous() for k, v in module.state_dict().items()}))
        parts = {
            "model": self.settings,
            "shape": self.shape,
            "features": self.features,
            "calibration": self.calibration,
        }
        described = {name: part and asdict(part) for name, part in parts.items()}
        write_text(
            folder / MODEL_FILE, json.dumps({"format": FORMAT, **described, "policies": list(self.policies)}, indent=1)
        )

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu", weights: str | None = None) -> Self:
        saved = describe(folder)
        try:
            settings, sizes, features = settings_from(saved["model"]), saved["shape"], saved["features"]
            shape = Shape(**sizes | {"text": TextShape(**sizes["text"]), "grid": Grid(**sizes["grid"])})
            record = FeatureRecord(**features | {"provenance": [Provenance(**one) for one in features["provenance"]]})
            calibration = saved["calibration"] and Calibration(**saved["calibration"])
            network, encoder = build_network(settings, shape), record.lazy_encoder(device, weights)
            network.load_state_dict(load_file(folder / WEIGHTS_FILE))
            policies = {name: LEARNED[name](network.matcher.width).eval() for name in saved.get("policies", ())}
            for name, policy in policies.items():
                policy.load_state_dict(load_file(folder / _policy_file(name)))
            text: QueryEncoder
            if shape.text.kind == "transformers":
                source = (folder / pretrained.FOLDER).resolve(strict=True)
                text = pretrained.PretrainedText(source, network.takes_sentences, device)
            else:
                text = TowerText(encoder) if shape.text.kind == "tower" else Vocabulary.load(folder)
        except (KeyError, TypeError, ValueError, AttributeError, RuntimeError, OSError, SafetensorError) as error:
            raise InputError(f"{folder}: the model folder is damaged ({error!r:.200})") from error
        return cls(settings, shape, network.to(device).eval(), text, record, encoder, calibration, policies)

    @classmethod
    def zero_shot(cls, encoder: Encoder, device: torch.device) -> Self:
        text, settings, made = TowerText(lambda: encoder), zero_shot.ZeroShotSettings(), encoder.provenance
        count, width = (background := text.background()).shape
        shape = Shape(width, TextShape("tower", width, count), Grid(), zero_shot.WINDOW, zero_shot.LONGEST_SPAN)
        network = zero_shot.ZeroShot(settings, shape)
        network.background.copy_(background)
        record, calibration = (
            FeatureRecord([made], False, made.seconds_per_row),
            Calibration(threshold=ZERO_SHOT_THRESHOLD),
        )
        return cls(settings, shape, network.to(device), text, record, lambda: encoder, calibration)


def _policy_file(name: str) -> str:
    return f"policy-{name}.safetensors"


def describe(folder: Path) -> dict[str, Any]:
    """The content of a model folder's description, if this version can read it."""
    path = folder / MODEL_FILE
    if not path.is_file():
        raise InputError(f"{folder}: not a finished run; it has no {MODEL_FILE}")
    saved = parse_json(read_text(path), path)
    if not (isinstance(saved, dict) and isinstance(saved.get("format"), int) and isinstance(saved.get("model"), dict)):
        raise InputError(f"{path}: not a description of an nlvl model")
    if saved["format"] > FORMAT:
        raise InputError(f"{path}: model format {saved['format']} needs a newer nlvl")
    return saved


@dataclass(frozen=True)
class DataRecord:
    """Where a run's data lay, for evaluating it."""

    root: str
    features: list[str]
    files: dict[str, str]  # by split
    videos: dict[str, list[str]]  # for the splits that are only part of their file
    floor: Span
    transcripts: str | None = None
    inherited: list[str] = field(default_factory=list)  # the videos that the run it started from was trained on

    @property
    def trained_on(self) -> set[str]:
        return {*self.videos["train"], *self.inherited}

    def save(self, folder: Path) -> None:
        write_text(folder / DATA_FILE, json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls(**parse_json(read_text(folder / DATA_FILE), folder / DATA_FILE))
        except TypeError as error:
            raise InputError(f"{folder / DATA_FILE}: not a record of a run's data ({error})") from error
