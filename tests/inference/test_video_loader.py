"""A model gets only the features that it was trained on."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from towers import save_towers
from training_runs import ANNOTATIONS
from videos import DURATION, SENTENCES

from feature_extraction.clips import encode_clips
from feature_extraction.encoders import build_encoder
from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.features import Features
from feature_extraction.store import Provenance, provenance_of
from feature_extraction.video import VideoFile
from nlvl import Chapterer, InputError, Localizer
from nlvl.data.statistics import FeatureStatistics


@pytest.fixture(scope="module")
def localizer(demo):
    return Localizer.load(demo[0] / "run")


def motion(film, seconds_per_row=None):
    return encode_clips(
        VideoFile(film), build_encoder("motion", EncoderOptions(seconds_per_row=seconds_per_row))
    ).features


def describe_as_format_2(run):
    """Format 2 had no record of the streams' dimensions or statistics, and other names in the input spec."""
    description = json.loads((run / "model.json").read_text())
    del description["features"]["stream_dims"], description["features"]["statistics"]
    spec = description.pop("spec")
    text = {
        "kind": spec["text"]["kind"],
        "width": spec["text"]["dim"],
        "words": spec["text"]["num_words"],
        "characters": spec["text"]["num_characters"],
        "character_width": spec["text"]["character_dim"],
    }
    shape = {"feature_width": spec["feature_dim"], "text": text, "grid": spec["grid"]}
    (run / "model.json").write_text(json.dumps(description | {"format": 2, "shape": shape}))


def test_every_way_in_normalizes_each_stream(train, make_set, tmp_path):
    root = make_set({"train": ANNOTATIONS})
    (root / "loud").mkdir()
    for video, *_ in ANNOTATIONS:
        np.save(root / "loud" / f"{video}.npy", 100 * np.load(root / "features" / f"{video}.npy")[:, :2])
    paths = [root / "features", root / "loud"]
    train(
        root, tmp_path / "run", "model=vslbase", "dataset.normalize=true", f"dataset.features=[{paths[0]},{paths[1]}]"
    )
    localizer = Localizer.load(tmp_path / "run")
    trained_on = Features(paths, normalize=True).read("v0")
    for video in (
        localizer.encode_from(Features(paths), "v0", 20),
        localizer.encode_from(Features(paths, normalize=True), "v0", 20),
        localizer.encode(Features(paths).read("v0"), 20),
    ):
        np.testing.assert_allclose(video.features, trained_on, atol=1e-6)
    with pytest.raises(InputError, match=r"the streams have \[2, 6\] dimensions"):
        localizer.encode_from(Features(paths[::-1]), "v0", 20)

    describe_as_format_2(tmp_path / "run")
    earlier = Localizer.load(tmp_path / "run")
    np.testing.assert_allclose(earlier.encode_from(Features(paths), "v0", 20).features, trained_on, atol=1e-6)
    with pytest.raises(InputError, match="give them apart"):
        earlier.encode(Features(paths).read("v0"), 20)


def test_a_video_from_another_models_encoder_is_refused(localizer, film, towers, tmp_path):
    first, second = (Localizer.zero_shot(str(folder)) for folder in (towers, save_towers(tmp_path, "clip")))
    for video in (first.encode(film), first.open(film)):
        for other in (second, localizer):
            for budget in (None, 0.5):
                with pytest.raises(InputError, match="another model encoded: these features come from"):
                    other.locate(video, "red", budget=budget)
    assert Chapterer.load(encoder="motion").chapters(first.encode(film))


def test_a_video_from_a_model_with_the_same_features_is_fitted_to_this_one(train, localizer, shapes, film, tmp_path):
    train(shapes, tmp_path, "model=vslbase", "model.max_rows=8")
    coarse = Localizer.load(tmp_path)
    for ours, theirs in ((localizer, coarse), (coarse, localizer)):
        assert ours.answer(theirs.encode(film), SENTENCES[0]).moments == ours.answer(film, SENTENCES[0]).moments


def test_two_custom_encoders_keep_their_own_text_vectors():
    def vectors(axis):
        parts = dict.fromkeys(("frames", "batch_size", "prepare", "encode", "preview", "center_text"), 0)
        encoder = SimpleNamespace(
            provenance=Provenance("mine", 1.0), embed=lambda texts: np.eye(4, dtype="f4")[[axis] * len(texts)], **parts
        )
        text = Localizer.zero_shot(encoder).model.text
        text.preload(["a cat"])
        return text.tokens(["a cat"]).values.flatten().tolist()

    assert [vectors(0), vectors(1)] == [[1, 0, 0, 0], [0, 1, 0, 0]]


@pytest.mark.parametrize("seconds_per_row", [0.5, 2])
def test_features_at_another_rate_need_a_duration(nlvl, demo, localizer, film, tmp_path, seconds_per_row):
    assert localizer.encode(motion(film)).duration == DURATION
    np.save(tmp_path / "v.npy", motion(film, seconds_per_row))
    command = "locate", tmp_path / "v.npy", SENTENCES[0], "--model", demo[0] / "run", "--threshold", 0, "--json"
    refused = nlvl(*command)
    assert (refused.code, refused.out) == (2, "")
    assert "need a duration" in refused.err
    assert nlvl(*command, "--duration", DURATION).json[0]["moments"][0]["end"] <= DURATION


OTHERS = {
    "noise": lambda features, rng: rng.normal(features.mean(), features.std(), features.shape),
    "shuffled dimensions": lambda features, rng: features[:, rng.permutation(features.shape[1])],
    "another scale": lambda features, rng: 10 * features,
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_features_of_the_same_width_are_refused(nlvl, train, demo, localizer, shapes, tmp_path, kind):
    store = Features(shapes / "features")
    (tmp_path / "other").mkdir()
    for name in store.streams[0].names():
        np.save(tmp_path / "other" / f"{Path(name).stem}.npy", OTHERS[kind](store.read(name), np.random.default_rng(0)))
        assert localizer.encode(store.read(name), store.duration(name))
    with pytest.raises(InputError, match="not the kind of features"):
        localizer.encode(tmp_path / "other" / "test000.npy", 20)
    options = "--annotations", shapes / "test.json", "--features", tmp_path / "other", "--out", tmp_path, "--no-report"
    assert "not the kind of features" in nlvl("evaluate", demo[0] / "run", *options).err
    assert nlvl("evaluate", demo[0] / "run", *options, "--trust-features").code == 0
    tuning = f"init_from={demo[0] / 'run'}", f"dataset.features={tmp_path / 'other'}"
    assert "not the kind of features" in train(shapes, tmp_path / "run", *tuning).err


def test_other_footage_through_the_same_encoder_passes():
    rng = np.random.default_rng(0)
    encoder, other_encoder, kitchen, street = rng.normal(size=(4, 256))

    def video(*shared):
        return (sum(shared) + rng.normal(size=(30, 256)) / 2).astype(np.float32)

    videos = [video(encoder, kitchen * 0.7) for _ in range(6)]
    every = np.concatenate(videos)
    for statistics in (FeatureStatistics.measure(videos), FeatureStatistics.from_moments(every.mean(0), every.std(0))):
        assert statistics.difference(video(encoder, street * 0.7)) is None
        assert "other directions" in statistics.difference(video(other_encoder, street * 0.7))


def test_options_that_are_left_out_are_the_stores(nlvl, film, shapes, towers, tmp_path):
    nlvl("extract", film, "--out", tmp_path, "--encoder", towers, "--seconds-per-row", 3)
    provenance = provenance_of(tmp_path)
    for number, options in enumerate((("--precision", "float32"), ("--encoder", towers), ("--frames", 1))):
        assert nlvl("extract", shapes / "videos" / f"val00{number}.mp4", "--out", tmp_path, *options).code == 0
        assert nlvl("locate", tmp_path, "red", *options[: 2 * (number < 2)]).code == 0
    assert Features(tmp_path).provenance == [provenance]
    for options in (("--encoder", "motion"), ("--seconds-per-row", 2)):
        assert "cannot take others" in nlvl("extract", film, "--out", tmp_path, *options).err
