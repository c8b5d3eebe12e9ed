"""Encoders turn clips into feature rows. Each is imported only when it is asked for."""

from dataclasses import replace
from pathlib import Path

from feature_extraction.encoders.protocol import Encoder, EncoderOptions
from feature_extraction.errors import InputError
from feature_extraction.store import Provenance, provenance_of, require_same

DEFAULT = "siglip2"
HUB_NAMES = {"siglip2": "google/siglip2-base-patch16-224", "xclip": "microsoft/xclip-base-patch32"}


def build_encoder(name: str = DEFAULT, options: EncoderOptions | None = None) -> Encoder:
    """`name` is siglip2, xclip, preview, i3d, motion, or the hub name or folder of a CLIP-family model."""
    options = options or EncoderOptions()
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
    """The encoder that made some features. `weights` says where its weights are now, if they have moved."""
    encoder = _rebuilt(made, EncoderOptions(weights, device=device))
    if encoder.provenance != made:
        raise InputError(f"the features come from {made}, but that encoder is now {encoder.provenance}")
    return encoder


def choose_encoder(name: str | None, options: EncoderOptions, store: Path | None = None) -> Encoder:
    """The encoder that is named, or else the store's, or else the default.

    Where there is a store, whatever `options` leave open is as it was when the store began, and an encoder that would
    make other features than the store's is an error.
    """
    made = provenance_of(store) if store else None
    if store is None or made is None:
        return build_encoder(name or DEFAULT, options)
    if name in (None, made.encoder, made.source):
        encoder = _rebuilt(made, options)
    else:
        encoder = build_encoder(name or DEFAULT, options)
        if (encoder.provenance.encoder, encoder.provenance.weights) == (made.encoder, made.weights):
            encoder = _rebuilt(made, replace(options, weights=encoder.provenance.source))
    require_same(store, encoder.provenance)
    return encoder


def _rebuilt(made: Provenance, options: EncoderOptions) -> Encoder:
    """The encoder that `made` describes, but for what `options` set."""
    if made.encoder not in ("motion", "i3d") and not made.is_clip_family:
        raise InputError(f"features from {made} cannot be made here; give features, not a video")
    inherited = replace(
        options,
        weights=options.weights or made.source,
        seconds_per_row=options.seconds_per_row or made.seconds_per_row,
        frames=options.frames or made.preprocessing.get("frames"),
        precision="float32" if made.precision == "float32" else options.precision,
    )
    if made.encoder == "i3d":
        from feature_extraction.encoders.i3d import I3DEncoder

        return I3DEncoder(inherited, shrinks=made.preprocessing.get("shrinks", False))
    return build_encoder(made.encoder, inherited)
