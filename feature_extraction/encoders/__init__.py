"""Encoders turn clips into features. Here one is chosen by name, or rebuilt from the record of what it made."""

from dataclasses import replace
from pathlib import Path

# Importing these modules registers nlvl's own encoders.
from feature_extraction.encoders import builtin, motion  # noqa: F401
from feature_extraction.encoders.protocol import ENCODERS, Encoder, EncoderOptions, register_encoder
from feature_extraction.errors import InputError
from feature_extraction.provenance import Provenance
from feature_extraction.store import provenance_of, require_same_provenance

__all__ = [
    "DEFAULT",
    "EncoderOptions",
    "Provenance",
    "build_encoder",
    "choose_encoder",
    "encoder_of",
    "has_text_tower",
    "register_encoder",
]

DEFAULT = "siglip2"


def build_encoder(name: str = DEFAULT, options: EncoderOptions | None = None) -> Encoder:
    """Make an encoder.

    Args:
        name: A registered name, or the hub name or folder of a CLIP-family model.
        options: What is asked of it.

    Returns:
        The encoder.

    Raises:
        InputError: If there is no such encoder, or it could not be built again from its provenance.
    """
    options = options or EncoderOptions()
    names_a_model = "/" in name or Path(name).expanduser().is_dir()
    if names_a_model and not ENCODERS.find(name):
        return ENCODERS.get("clip")(replace(options, weights=options.weights or name))
    encoder = ENCODERS.get(name)(options)
    if not ENCODERS.find(encoder.provenance.encoder):
        raise InputError(
            f"the encoder {name} calls itself {encoder.provenance.encoder!r} in its Provenance; "
            "give its registered name there, so that a store or a model can build it again"
        )
    return encoder


def has_text_tower(provenance: Provenance) -> bool:
    """Tell, without building it, whether the encoder of some features can also encode sentences.

    Args:
        provenance: Of the features.

    Returns:
        True for the CLIP family, for timed text, and for a registered class that has `embed`.
    """
    is_built_in = provenance.is_clip_family or provenance.is_timed_text
    return is_built_in or hasattr(ENCODERS.find(provenance.encoder), "embed")


def encoder_of(provenance: Provenance, weights: str | None = None, device: str | None = None) -> Encoder:
    """Rebuild the encoder that made some features.

    Args:
        provenance: Of the features.
        weights: Where the encoder's weights are, if they have moved.
        device: Where to run.

    Returns:
        The encoder.

    Raises:
        InputError: If it is not installed, or would make other features today.
    """
    encoder = _rebuild(provenance, EncoderOptions(weights, device=device))
    if encoder.provenance != provenance:
        raise InputError(f"the features come from {provenance}, but that encoder is now {encoder.provenance}")
    return encoder


def choose_encoder(name: str | None, options: EncoderOptions, store: Path | None = None) -> Encoder:
    """Make the encoder that is named, or else the store's, or else the default.

    Args:
        name: As for `build_encoder`, or None.
        options: Whatever they leave open is as it was when the store began.
        store: The store that is to be filled or searched, which need not exist yet.

    Returns:
        The encoder.

    Raises:
        InputError: If it would make other features than the store's.
    """
    provenance = provenance_of(store) if store else None
    if store is None or provenance is None:
        return build_encoder(name or DEFAULT, options)
    if name is None or name in (provenance.encoder, provenance.source):
        encoder = _rebuild(provenance, options)
    else:
        encoder = build_encoder(name, options)
        named = encoder.provenance
        if named.encoder == provenance.encoder and named.weights == provenance.weights:
            encoder = _rebuild(provenance, replace(options, weights=named.source))
    require_same_provenance(store, encoder.provenance)
    return encoder


def _rebuild(provenance: Provenance, options: EncoderOptions) -> Encoder:
    """The encoder that `provenance` describes, but for what `options` set."""
    if not ENCODERS.find(provenance.encoder):
        raise InputError(
            f"features from {provenance} cannot be made here; give features, not a video, "
            f"or install the package that registers the encoder {provenance.encoder}"
        )
    inherited = replace(
        options,
        weights=options.weights or provenance.source,
        seconds_per_row=options.seconds_per_row or provenance.seconds_per_row,
        frames=options.frames or provenance.preprocessing.get("frames"),
        precision="float32" if provenance.precision == "float32" else options.precision,
    )
    if provenance.encoder == "i3d":
        from feature_extraction.encoders.i3d import I3DEncoder

        # A store goes on cropping as it began.
        return I3DEncoder(inherited, shrinks=provenance.preprocessing.get("shrinks", False))
    return build_encoder(provenance.encoder, inherited)
