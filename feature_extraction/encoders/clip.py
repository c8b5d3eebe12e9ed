"""CLIP-family models, X-CLIP and SigLIP among them: a picture tower and a text tower that share a space."""

import copy
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from feature_extraction import timeline
from feature_extraction.encoders import int8
from feature_extraction.encoders.devices import choose_device
from feature_extraction.encoders.hub import in_equal_batches, load_pretrained, load_tokenizer, model_folder
from feature_extraction.encoders.pieces import in_pieces
from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.errors import InputError
from feature_extraction.files import content_key, file_key, read_text
from feature_extraction.store import Provenance
from feature_extraction.video import Frame

FAMILY = ("clip", "xclip", "siglip", "metaclip_2")
# A preview sees frames at this share of their side, and one for every so many rows.
PREVIEW_SIDE, PREVIEW_ROWS = 0.64, 4
CPU_TOKENS, GPU_TOKENS = 800, 25_000


def _nearest_positions(embeddings: Any, _tokens: Any, height: int, width: int) -> torch.Tensor:
    """Positions for a smaller picture. Blending them, as transformers does, gives vectors the model never met."""
    table, side = embeddings.position_embedding.weight, math.isqrt(embeddings.num_patches)
    lines = torch.from_numpy(timeline.evenly_spaced(side, height // embeddings.patch_size))
    extra = len(table) - side * side
    return torch.cat([table[:extra], table[extra + (lines[:, None] * side + lines).flatten()]])[None]


def _quickest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "float16"
    if device.type == "cpu" and int8.available():
        return "int8"
    return "float32"


class _Towers:
    """The weights, which an encoder shares with its preview."""

    def __init__(self, folder: Path, device: torch.device, precision: str) -> None:
        self.folder, self.device, self.precision = folder, device, precision

    @cached_property
    def model(self) -> Any:
        return load_pretrained("AutoModel", self.folder, attn_implementation="sdpa").to(self.device).eval()

    @cached_property
    def for_pictures(self) -> Any:
        tower = self.model.vision_model
        tower.embeddings.interpolate_pos_encoding = partial(_nearest_positions, tower.embeddings)
        if self.precision == "int8":
            # Rounding in the first block would do as much harm as in all the others together.
            int8.quantize(tower.encoder.layers[1:])
            tower.embeddings.register_forward_hook(lambda _module, _inputs, tokens: tokens.contiguous())
        return self.model

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.folder)


class ClipEncoder:
    """A row is the unit vector of its clip: the mean of its frames', or for X-CLIP the model's own pooling."""

    def __init__(self, source: str, options: EncoderOptions) -> None:
        folder, device = model_folder(source), choose_device(options.device)
        try:
            config = json.loads(read_text(folder / "config.json"))
            self.kind, vision = config["model_type"], config.get("vision_config", {})
            if self.kind not in FAMILY:
                raise InputError(f"{source}: a {self.kind} model; a video-text encoder is one of {', '.join(FAMILY)}")
            preprocessing = _preprocessing(folder, self.kind, vision.get("image_size", 224))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{source}: its configuration cannot be read ({error!r})") from error
        self.frames = vision.get("num_frames", 8) if self.kind == "xclip" else options.frames or 1
        if options.frames not in (None, self.frames):
            raise InputError(f"{source} takes {self.frames} frames per clip, not {options.frames}")
        precision = _quickest_precision(device) if options.precision == "auto" else "float32"
        # X-CLIP was tuned with prompts that depend on the video, which are left out here.
        self.center_text = self.kind == "xclip"
        self._towers = _Towers(folder, device, precision)
        self._patch = vision.get("patch_size", 16 if self.kind == "siglip" else 32)
        self.provenance = Provenance(
            "clip",
            options.seconds_per_row or (4.0 if self.kind == "xclip" else 2.0),
            content_key(file_key(file).encode() for file in sorted(folder.glob("*.safetensors"))),
            {"frames": self.frames, **preprocessing},
            str(folder) if Path(source).expanduser().is_dir() else source,
            precision,
        )

    @property
    def batch_size(self) -> int:
        tokens = self.frames * (self.provenance.preprocessing["side"] // self._patch) ** 2
        return max(1, (CPU_TOKENS if self._towers.device.type == "cpu" else GPU_TOKENS) // tokens)

    def preview(self) -> Self | None:
        if self.kind == "xclip" or self.provenance.encoder == "preview":
            return None
        small, made = copy.copy(self), self.provenance
        side = max(1, round(made.preprocessing["side"] * PREVIEW_SIDE / self._patch)) * self._patch
        changes = {"frames": 1, "side": side, "shorter": made.preprocessing["shorter"] and side}
        small.frames = 1
        small.provenance = replace(
            made,
            encoder="preview",
            seconds_per_row=made.seconds_per_row * PREVIEW_ROWS,
            preprocessing=made.preprocessing | changes,
        )
        return small

    def prepare(self, frame: Frame) -> np.ndarray:
        """As the model's own processor: squeezed to a square, or resized by its shorter side and cropped."""
        side, shorter, resample = (self.provenance.preprocessing[key] for key in ("side", "shorter", "resample"))
        width, height = (int(length * shorter / min(frame.size)) if shorter else side for length in frame.size)
        picture = Image.fromarray(frame.rgb()).resize((width, height), resample)
        left, top = (width - side) // 2, (height - side) // 2
        return np.asarray(picture.crop((left, top, left + side, top + side)))

    @torch.inference_mode()
    def encode(self, clips: np.ndarray) -> np.ndarray:
        model, device, made, count = self._towers.for_pictures, self._towers.device, self.provenance, len(clips)
        if made.precision != "float32":
            # Another batch size takes other kernels, and coarse rounding would magnify their last digits.
            clips = np.concatenate([clips, clips[:1].repeat(-count % self.batch_size, axis=0)])
        mean, deviation = (255 * torch.tensor(made.preprocessing[key], device=device) for key in ("mean", "std"))
        pixels = ((torch.from_numpy(clips).to(device) - mean) / deviation).permute(0, 1, 4, 2, 3)
        with torch.autocast(device.type, torch.float16, enabled=made.precision == "float16"):
            if self.kind == "xclip":
                vectors = model.get_video_features(pixels).pooler_output[:, None]
            else:
                found = model.get_image_features(pixels.flatten(0, 1), interpolate_pos_encoding=made.encoder != "clip")
                vectors = found.pooler_output.unflatten(0, pixels.shape[:2])
        return F.normalize(F.normalize(vectors[:count].float(), dim=2).mean(dim=1), dim=1).cpu().numpy()

    @torch.inference_mode()
    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        model, tokenizer = self._towers.model, self._towers.tokenizer
        limit = model.config.text_config.max_position_embeddings
        # These models were trained on lower case. SigLIP reads the last place of a fully padded sentence.
        padding = {"padding": "max_length", "max_length": limit} if self.kind == "siglip" else {}

        def tokenize(texts: list[str]) -> list[list[int]]:
            return tokenizer(texts, truncation=False, **padding)["input_ids"]

        def run(ids: torch.Tensor) -> torch.Tensor:
            return model.get_text_features(ids.to(model.device)).pooler_output

        pieces = in_pieces([sentence.lower() for sentence in sentences], tokenize, limit)
        vectors = F.normalize(torch.stack(in_equal_batches(list(chain.from_iterable(pieces)), run)).float(), dim=1)
        # A sentence of several pieces is their mean.
        by_sentence = vectors.split([len(own) for own in pieces])
        return torch.stack(
            [own[0] if len(own) == 1 else F.normalize(own.mean(0), dim=0) for own in by_sentence]
        ).numpy()


def _preprocessing(folder: Path, kind: str, side: int) -> dict[str, Any]:
    """What the model's image processor does. It is not run: most of transformers' need torchvision."""
    if (folder / "preprocessor_config.json").is_file():
        saved = json.loads(read_text(folder / "preprocessor_config.json"))
    else:
        saved = json.loads(read_text(folder / "processor_config.json"))["image_processor"]
    size = saved.get("size", side)
    shorter = None if kind == "siglip" else size if isinstance(size, int) else size.get("shortest_edge")
    return {
        "side": side,
        "shorter": shorter,
        "resample": saved.get("resample", Image.Resampling.BICUBIC.value),
        "mean": saved["image_mean"],
        "std": saved["image_std"],
    }
