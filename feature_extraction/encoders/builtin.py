"""Registers the encoders that need torch, which is imported only when one of them is asked for."""

from dataclasses import replace

from feature_extraction.encoders.protocol import Encoder, EncoderOptions, register_encoder
from feature_extraction.errors import InputError
from feature_extraction.provenance import TRANSCRIPT_ENCODER

HUB_NAMES = {"siglip2": "google/siglip2-base-patch16-224", "xclip": "microsoft/xclip-base-patch32"}


@register_encoder("clip")
def _clip_family(options: EncoderOptions) -> Encoder:
    """Any CLIP-family model, whose hub name or folder is `options.weights`."""
    from feature_extraction.encoders.clip import ClipEncoder

    if not options.weights:
        raise InputError("name the CLIP-family model: --encoder NAME, with its hub name or folder")
    return ClipEncoder(options.weights, options)


@register_encoder("siglip2")
def _siglip2(options: EncoderOptions) -> Encoder:
    return _clip_family(replace(options, weights=options.weights or HUB_NAMES["siglip2"]))


@register_encoder("xclip")
def _xclip(options: EncoderOptions) -> Encoder:
    return _clip_family(replace(options, weights=options.weights or HUB_NAMES["xclip"]))


@register_encoder("preview")
def _preview(options: EncoderOptions) -> Encoder:
    """The cheap preview of SigLIP 2, or of the model in `options.weights`."""
    from feature_extraction.encoders.clip import CLIPS_PER_PREVIEW_CLIP, ClipEncoder

    # One clip of the preview covers several of the full encoder's.
    full_seconds = options.seconds_per_row / CLIPS_PER_PREVIEW_CLIP if options.seconds_per_row else None
    full = ClipEncoder(options.weights or HUB_NAMES["siglip2"], replace(options, seconds_per_row=full_seconds))
    preview = full.preview()
    if preview is None:
        raise InputError(f"{options.weights}: has no preview, since it takes whole clips")
    return preview


@register_encoder(TRANSCRIPT_ENCODER)
def _transcript(options: EncoderOptions) -> Encoder:
    from feature_extraction.encoders.transcript import TranscriptEncoder

    return TranscriptEncoder(options)


@register_encoder("i3d")
def _i3d(options: EncoderOptions) -> Encoder:
    from feature_extraction.encoders.i3d import I3DEncoder

    return I3DEncoder(options)
