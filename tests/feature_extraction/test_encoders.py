from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from towers import save_towers
from videos import FRAMES, write

from feature_extraction.clips import encode_clips
from feature_extraction.encoders import build_encoder, encoder_of
from feature_extraction.encoders.i3d import i3d_network
from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.errors import InputError
from feature_extraction.video import VideoFile


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return VideoFile(write(tmp_path_factory.mktemp("wide") / "wide.mp4", FRAMES[:, 10:68]))


@pytest.mark.parametrize("kind", ["siglip", "clip", "xclip"])
def test_rows_agree_with_the_stock_processor_and_model(wide, tmp_path, kind):
    import transformers as hub

    folder = str(save_towers(tmp_path, kind))
    exact, quick = (build_encoder(folder, EncoderOptions(precision=precision)) for precision in ("float32", "auto"))
    rows = encode_clips(wide, exact).features
    times = (2 + (np.arange(exact.frames) + 0.5) / exact.frames) * wide.duration / len(rows)
    processor = (hub.SiglipImageProcessorPil if kind == "siglip" else hub.CLIPImageProcessorPil).from_pretrained(folder)
    pixels = processor([Image.fromarray(frame.rgb()) for frame in wide.frames(times)], return_tensors="pt").pixel_values
    model = hub.AutoModel.from_pretrained(folder)
    stock = model.get_video_features(pixels[None]) if kind == "xclip" else model.get_image_features(pixels)
    np.testing.assert_allclose(rows[2], torch.nn.functional.normalize(stock.pooler_output)[0].detach(), atol=1e-4)
    rounded = encode_clips(wide, quick).features
    assert (rounded * rows).sum(axis=1).min() > 0.99
    np.testing.assert_allclose(encode_clips(wide, quick, np.array([3])).features, rounded[3:4], atol=1e-6)
    assert np.linalg.norm(quick.embed(["A red square", "blue"]), axis=1) == pytest.approx(1)
    whole, *halves = quick.embed(["red " * 10 + "blue " * 10, "red " * 10, "blue " * 10])
    np.testing.assert_allclose(whole, sum(halves) / np.linalg.norm(sum(halves)), atol=1e-5)
    if small := quick.preview():
        previews = encode_clips(wide, small).features
        assert previews.shape == (int(wide.duration / 8 + 0.5), 32)
        assert encoder_of(small.provenance).provenance == small.provenance


def test_changed_weights_are_not_taken_for_the_stores(tmp_path):
    made = build_encoder(str(save_towers(tmp_path / "a"))).provenance
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert encoder_of(made, weights=str(moved)).provenance == made
    with pytest.raises(InputError, match="that encoder is now"):
        encoder_of(made, weights=str(save_towers(tmp_path / "c", "clip")))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file's code was run",)


def test_i3d_loads_the_public_layout_and_nothing_else(wide, tmp_path):
    weights = i3d_network().state_dict()
    assert sum(value.numel() for name, value in weights.items() if name.endswith("conv3d.weight")) == 12_272_704
    public = {name: value for name, value in weights.items() if "num_batches" not in name}
    torch.save(public | {"logits.conv3d.bias": torch.zeros(157)}, tmp_path / "rgb.pt")
    encoder = build_encoder("i3d", EncoderOptions(str(tmp_path / "rgb.pt"), frames=9))
    assert encode_clips(wide, encoder, np.array([4])).features.shape == (1, 1024)
    torch.save({"weights": Trap()}, tmp_path / "trap.pt")
    with pytest.raises(InputError, match="not the weights"):
        encode_clips(wide, build_encoder("i3d", EncoderOptions(str(tmp_path / "trap.pt"))), np.array([0]))


def test_i3d_sees_most_of_a_large_picture_unless_its_store_began_otherwise(tmp_path):
    picture = np.zeros((1, 720, 720, 3), np.uint8)
    picture[:, :180] = 255
    (frame,) = VideoFile(write(tmp_path / "large.mp4", picture)).frames(np.zeros(1))
    (tmp_path / "rgb.pt").touch()
    encoder = build_encoder("i3d", EncoderOptions(str(tmp_path / "rgb.pt")))
    assert (encoder_of(encoder.provenance).prepare(frame)[:, 0, 0] > 127).sum() == 48
    assert encoder_of(replace(encoder.provenance, preprocessing={"frames": 24})).prepare(frame).max() < 10
