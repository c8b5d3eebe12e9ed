"""Encoders turn clips into feature rows. Each is imported only when it is asked for."""

from dataclasses import replace

from feature_extraction.encoders.protocol import Encoder, Options
from feature_extraction.errors import InputError
from feature_extraction.store import Provenance

DEFAULT = "siglip2"
HUB_NAMES = {"siglip2": "google/siglip2-base-patch16-224", "xclip": "microsoft/xclip-base-patch32"}


def build_encoder(name: str = DEFAULT, options: Options | None = None) -> Encoder:
    """`name` is siglip2, xclip, preview, i3d, motion, or the hub name or folder of a CLIP-family model."""
    options = options or Options()
    if name == "motion":
        from feature_extraction.encoders.motion import MotionEncoder

        return MotionEncoder(options)
    if name == "i3d":
        from feature_extraction.encoders.i3d import I3DEncoder

        return I3DEncoder(options)
    from feature_extraction.encoders.clip import PREVIEW_ROWS, ClipEncoder

    if name != "preview":
        return ClipEncoder(options.weights or HUB_NAMES.get(name, name), options)
    seconds = options.seconds_per_row and options.seconds_per_row / PREVIEW_ROWS
    small = ClipEncoder(options.weights or HUB_NAMES[DEFAULT], replace(options, seconds_per_row=seconds)).preview()
    if small is None:
        raise InputError(f"{options.weights}: has no preview, since it takes whole clips")
    return small


def encoder_of(made: Provenance, weights: str | None = None, device: str | None = None) -> Encoder:
    """The encoder that made a store. `weights` says where its weights are now, if they have moved."""
    if made.encoder not in ("motion", "i3d", "clip", "preview"):
        raise InputError(f"features from {made} cannot be made here; give features, not a video")
    precision = "float32" if made.precision == "float32" else "auto"
    options = Options(weights or made.source, made.seconds_per_row, made.preprocessing.get("frames"), precision, device)
    if (encoder := build_encoder(made.encoder, options)).provenance != made:
        raise InputError(f"the features come from {made}, but that encoder is now {encoder.provenance}")
    return encoder
