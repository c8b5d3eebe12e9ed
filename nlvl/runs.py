"""The model folder. Loading one reads JSON and safetensors, and never runs code from it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from feature_extraction.errors import InputError
from feature_extraction.files import atomic, read_text, write_text
from feature_extraction.store import Provenance
from feature_extraction.timeline import Grid
from nlvl.data.records import Span, parse_json
from nlvl.models import Settings, build_network, settings_from
from nlvl.models.network import Shape, SpanNetwork
from nlvl.models.queries import TextShape
from nlvl.scoring.calibration import Calibration
from nlvl.text import QueryEncoder, pretrained
from nlvl.text.vocabulary import Vocabulary

FORMAT = 1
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


@dataclass
class Model:
    """All that is needed to predict."""

    settings: Settings
    shape: Shape
    network: SpanNetwork
    text: QueryEncoder
    features: FeatureRecord = field(default_factory=FeatureRecord)
    calibration: Calibration | None = None

    def save(self, folder: Path) -> None:
        """The description is written last: a folder that has one is complete."""
        self.text.save(folder)
        weights = {name: tensor.detach().cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        with atomic(folder / WEIGHTS_FILE) as temporary:
            save_file(weights, temporary)
        parts = {"model": self.settings, "shape": self.shape, "features": self.features}
        described = {name: asdict(part) for name, part in parts.items()}
        calibration = self.calibration and asdict(self.calibration)
        write_text(
            folder / MODEL_FILE, json.dumps({"format": FORMAT, **described, "calibration": calibration}, indent=1)
        )

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu") -> Self:
        saved = describe(folder)
        try:
            settings, sizes, features = settings_from(saved["model"]), saved["shape"], saved["features"]
            shape = Shape(**sizes | {"text": TextShape(**sizes["text"]), "grid": Grid(**sizes["grid"])})
            record = FeatureRecord(**features | {"provenance": [Provenance(**one) for one in features["provenance"]]})
            calibration = saved["calibration"] and Calibration(**saved["calibration"])
            network = build_network(settings, shape)
            network.load_state_dict(load_file(folder / WEIGHTS_FILE))
            text: QueryEncoder
            if shape.text.kind == "transformers":
                source = (folder / pretrained.FOLDER).resolve(strict=True)
                text = pretrained.PretrainedText(source, network.takes_sentences, device)
            else:
                text = Vocabulary.load(folder)
        except (KeyError, TypeError, RuntimeError, OSError, SafetensorError) as error:
            raise InputError(f"{folder}: the model folder is damaged ({error!r:.200})") from error
        return cls(settings, shape, network.to(device).eval(), text, record, calibration)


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

    def save(self, folder: Path) -> None:
        write_text(folder / DATA_FILE, json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls(**parse_json(read_text(folder / DATA_FILE), folder / DATA_FILE))
        except TypeError as error:
            raise InputError(f"{folder / DATA_FILE}: not a record of a run's data ({error})") from error
