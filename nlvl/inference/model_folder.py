"""The model folder. Loading one reads JSON and safetensors, and never runs code from it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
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
from feature_extraction.files import atomic, file_key, read_text, write_text
from feature_extraction.released import ARRAY_SUFFIXES
from feature_extraction.store import Provenance
from feature_extraction.timeline import Grid
from nlvl.data.data_record import DATA_FILE, DataRecord, after_move
from nlvl.data.feature_record import FeatureRecord
from nlvl.data.parsing import parse_json
from nlvl.data.statistics import FeatureStatistics
from nlvl.models import Settings, build_network, settings_from, zero_shot
from nlvl.models.network import Shape
from nlvl.models.queries import TextShape
from nlvl.scoring.calibration import Calibration
from nlvl.search import LEARNED
from nlvl.text import QueryEncoder, pretrained
from nlvl.text.tower import TowerText
from nlvl.text.vocabulary import Vocabulary

FORMAT = 3
# The threshold is lower than a trained model's, since it must also serve footage that it was not calibrated on.
ZERO_SHOT_CALIBRATION = Calibration(threshold=0.15)
MODEL_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"


def lazy_encoder(
    record: FeatureRecord, device: torch.device | str, weights: str | None = None
) -> Callable[[], Encoder]:
    """A function that gives the encoder which made a model's features, building it on the first call."""

    @cache
    def build() -> Encoder:
        if len(record.provenance) != 1:
            what = "several joined streams" if record.provenance else "features made elsewhere"
            raise InputError(
                f"the model was trained on {what}, so it cannot encode a video; "
                f"give it features of the same kind ({', '.join(ARRAY_SUFFIXES)})"
            )
        return encoder_of(record.provenance[0], weights, str(device))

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

    def as_zero_shot(self) -> Self:
        """A copy of a `vslnet_plus` with a text tower that gives the very answers and scores of `Model.zero_shot`."""
        shape = replace(
            self.shape, grid=Grid(), window=zero_shot.WINDOW, longest_span=zero_shot.LONGEST_SPAN, zero_shot_only=True
        )
        with torch.random.fork_rng(devices=[]):
            network = build_network(self.settings, shape)
        network.load_state_dict(self.network.state_dict())
        return replace(self, shape=shape, network=network.to(self.device).eval(), calibration=ZERO_SHOT_CALIBRATION)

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
        weights = sorted([*folder.glob("*.safetensors"), *(folder / pretrained.FOLDER).glob("*.safetensors")])
        checksums = {path.relative_to(folder).as_posix(): file_key(path) for path in weights}
        document = {"format": FORMAT, "checksums": checksums, "policies": list(self.policies), **described}
        write_text(folder / MODEL_FILE, json.dumps(document, indent=1))

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu", weights: str | None = None) -> Self:
        saved = describe(folder)
        try:
            _require_whole(folder, saved.get("checksums", {}))
            settings, sizes = settings_from(saved["model"]), saved["shape"]
            shape = Shape(**sizes | {"text": TextShape(**sizes["text"]), "grid": Grid(**sizes["grid"])})
            calibration = saved["calibration"] and Calibration(**saved["calibration"])
            network = build_network(settings, shape)
            network.load_state_dict(load_file(folder / WEIGHTS_FILE))
            record = _feature_record(saved, folder, network)
            encoder = lazy_encoder(record, device, weights)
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
        record = FeatureRecord([made], False, made.seconds_per_row)
        return cls(settings, shape, network.to(device), text, record, lambda: encoder, ZERO_SHOT_CALIBRATION)


def _require_whole(folder: Path, checksums: dict[str, str]) -> None:
    for name, key in checksums.items():
        if file_key(folder / name) != key:
            raise InputError(
                f"{folder / name}: damaged, or changed since training. Restore it, "
                f"or if you changed it on purpose, delete its line under checksums in {MODEL_FILE}"
            )


def _feature_record(saved: dict[str, Any], folder: Path, network: nn.Module) -> FeatureRecord:
    features = saved["features"]
    provenance = [Provenance(**one) for one in features["provenance"]]
    # An encoder's weights may have been moved along with the run.
    provenance = [
        replace(made, source=str(after_move(Path(made.source), folder))) if made.source else made for made in provenance
    ]
    if "stream_dims" in features:
        statistics = features["statistics"] and FeatureStatistics(**features["statistics"])
        return FeatureRecord(**features | {"provenance": provenance, "statistics": statistics})
    # Formats 1 and 2 tell only how many streams there were, and whatever the network keeps of their values.
    streams = len(DataRecord.load(folder).features) if (folder / DATA_FILE).exists() else max(1, len(provenance))
    matcher = getattr(network, "matcher", None)
    statistics = None
    if matcher and matcher.row_mean.any():
        statistics = FeatureStatistics.from_moments(matcher.row_mean.numpy(), matcher.row_scale.numpy())
    return FeatureRecord(
        **features | {"provenance": provenance, "stream_dims": [0] * streams, "statistics": statistics}
    )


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
