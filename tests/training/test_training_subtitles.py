import json
import shutil

import numpy as np
import pytest
from talks import DURATION, write_talks
from training_runs import TINY, Killed, dying_at, weights
from videos import write

from feature_extraction.encoders import build_encoder
from feature_extraction.store import write_shard
from nlvl import Localizer
from nlvl.data.annotations import read_annotations
from nlvl.inference.model_folder import read_description
from nlvl.spans import iou

SMALL = ("model.scorers=1", "model.levels=1", "model.width=32", "model.head_width=16")
SIZES = {"train": 16, "val": 3, "test": 2}


def trained(train, root, run, *overrides):
    result = train(root, run, *overrides)
    assert result.code == 0, result.err
    return result.json


def miou(nlvl, run, *options):
    result = nlvl("evaluate", run, "--json", "--no-report", *options)
    assert result.code == 0, result.err
    return result.json["miou"]


def subtitled_video(talks, path):
    """A still picture, beside the subtitles of the first test video."""
    write(path, [np.zeros((32, 32, 3), np.uint8)] * DURATION, rate=1)
    shutil.copy(talks / "transcripts" / "test0.srt", path.with_suffix(".srt"))
    return path


def as_store(root, provenance):
    arrays = [(file.stem, np.load(file), DURATION) for file in (root / "features").iterdir()]
    shutil.rmtree(root / "features")
    write_shard(root / "features", provenance, arrays)


@pytest.fixture(scope="module")
def joined(train, tmp_path_factory):
    """A data set whose features are noise, and a run on it. One training video has no subtitles."""
    root = write_talks(tmp_path_factory.mktemp("joined") / "set", SIZES, feature_dim=8)
    (root / "transcripts" / "train0.srt").unlink()
    summary = trained(train, root, root.parent / "run", *SMALL, "trainer.max_epochs=8")
    return root, root.parent / "run", summary


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return write_talks(tmp_path_factory.mktemp("words") / "set", SIZES | {"train": 4})


def test_a_joined_stream_finds_what_only_the_words_tell(nlvl, train, joined, tmp_path):
    root, run, summary = joined
    trained(train, root, tmp_path, *SMALL, "trainer.max_epochs=8", "dataset.transcripts=none")
    assert miou(nlvl, run) > 70
    assert miou(nlvl, tmp_path) < 30
    assert miou(nlvl, run, "--split", "val") == pytest.approx(summary["val"]["miou"], abs=0.01)
    assert "reads no transcripts" in nlvl("evaluate", tmp_path, "--transcripts", root).err


def test_a_joined_model_takes_a_transcript_or_silence(joined, caplog):
    root, run, _ = joined
    wanted = read_annotations(root / "test.csv")[2]
    localizer = Localizer.load(run)
    file = root / "features" / "test0.npy"
    video = localizer.encode(file, DURATION, transcript=root / "transcripts" / "test0.srt")
    found = localizer.answer(video, wanted.query).moments[0]
    assert iou(np.array(found[:2]), np.array(wanted.spans[0])) > 0.5
    assert localizer.answer(video, wanted.query, policy="uniform", budget=1.0).moments[0] == pytest.approx(found)

    assert not caplog.records
    silent = localizer.encode(file, DURATION)
    assert "silent" in caplog.text
    assert silent.features[:, :8].equal(video.features[:, :8]) and not silent.features[:, 8:].any()
    assert Localizer.load(run, subtitles=False).encode(file, DURATION).features.equal(silent.features)


def test_a_joined_model_finds_the_subtitles_of_a_video_file(nlvl, train, shapes, words, tmp_path):
    shutil.copytree(shapes, tmp_path / "set")
    for name in (path.stem for path in (shapes / "videos").glob("*.mp4")):
        shutil.copy(words / "transcripts" / "test0.srt", tmp_path / "set" / f"{name}.srt")
    trained(train, tmp_path / "set", tmp_path / "run", *TINY)
    video = subtitled_video(words, tmp_path / "talk.mp4")
    localizer = Localizer.load(tmp_path / "run")
    assert localizer.encode(video).features[:, -384:].any(dim=1).all()
    result = nlvl("locate", video, "baking bread", "--model", tmp_path / "run", "--budget", "0.5")
    assert result.code == 0 and "silent" not in result.err


def test_fine_tuning_keeps_the_joined_stream_without_subtitles(train, joined, tmp_path):
    root, run, _ = joined
    trained(train, root, tmp_path, f"init_from={run}", "dataset.transcripts=none")
    assert read_description(tmp_path)["features"]["transcript"] == read_description(run)["features"]["transcript"]


def test_a_run_resumes_on_the_subtitles_that_it_began_with(train, tmp_path):
    root = write_talks(tmp_path / "set", SIZES | {"train": 4}, feature_dim=8)
    options = *TINY, "trainer.max_epochs=2"
    trained(train, root, tmp_path / "off", *options, "dataset.transcripts=none")
    with dying_at(1), pytest.raises(Killed):
        train(root, tmp_path / "with", *options)
    shutil.move(root / "transcripts", tmp_path)
    with dying_at(1), pytest.raises(Killed):
        train(root, tmp_path / "without", *options)
    assert "have changed" in train(root, tmp_path / "with", *options).err

    shutil.move(tmp_path / "transcripts", root)
    assert "Resuming" in train(root, tmp_path / "with", *options).err
    assert "began without subtitles" in train(root, tmp_path / "without", *options).err
    assert weights(tmp_path / "without") == weights(tmp_path / "off") != weights(tmp_path / "with")


def test_subtitles_alone_start_as_the_zero_shot_localizer(nlvl, train, words, tmp_path):
    summary = trained(train, words, tmp_path / "run", *SMALL, "dataset.normalize=true")
    untrained = "zero-shot", "--annotations", words / "val.csv", "--transcripts", words, "--out", tmp_path / "zero"
    assert summary["curve"][0]["miou"] == pytest.approx(miou(nlvl, *untrained), abs=0.01)
    assert miou(nlvl, tmp_path / "run", "--split", "val") == pytest.approx(summary["val"]["miou"], abs=0.01)

    wanted = read_annotations(words / "test.csv")[2]
    for file in (words / "transcripts" / "test0.srt", subtitled_video(words, tmp_path / "talk.mp4")):
        result = nlvl("locate", file, wanted.query, "--model", tmp_path / "run", "--json", "--threshold", "0")
        (found,) = result.json[0]["moments"]
        assert iou(np.array([found["start"], found["end"]]), np.array(wanted.spans[0])) > 0.3
        assert found["matched"] == ["speech"]


def test_other_localizers_train_on_subtitles_alone_and_repeat(nlvl, train, words, tmp_path):
    trained(train, words, tmp_path / "run", *TINY)
    assert miou(nlvl, tmp_path / "run", "--shuffle-rows") > 0
    nlvl("train", "--config-dir", tmp_path / "run", "--config-name", "settings", f"run_dir={tmp_path / 'again'}")
    assert weights(tmp_path / "again") == weights(tmp_path / "run")
    assert "needs videos or their features" in train(words, tmp_path / "steps", "experiment=steps").err


def test_subtitles_alone_are_checked_as_features_are(nlvl, train, words, tmp_path):
    root = shutil.copytree(words, tmp_path / "set")
    assert nlvl("check", root).code == 0
    (root / "transcripts" / "val1.srt").unlink()
    shutil.copy(root / "transcripts" / "train0.srt", root / "transcripts" / "test0.srt")
    assert nlvl("check", root, "--json").json["counts"] == {"missing_features": 1, "shared_video": 1}
    assert nlvl("check", root / "val.csv", "--transcripts", root, "--json").json["counts"] == {"missing_features": 1}
    assert "no subtitles with words for video val1" in train(root, tmp_path / "run").err


def test_a_named_folder_must_have_subtitles(train, joined, tmp_path):
    root, _, _ = joined
    assert "has no .srt or .vtt file" in train(root, tmp_path / "run", f"dataset.transcripts={tmp_path}").err


def test_validation_and_evaluation_merge_the_same_speech(nlvl, train, towers, tmp_path):
    root = write_talks(tmp_path / "set", SIZES | {"train": 4}, feature_dim=32)
    as_store(root, build_encoder(str(towers)).provenance)
    summary = trained(train, root, tmp_path / "run", *SMALL, "dataset.train_on_all=true")
    description = read_description(tmp_path / "run")
    assert description["spec"]["use_transcript"] and description["spec"]["feature_dim"] == 32
    assert miou(nlvl, tmp_path / "run", "--split", "val") == pytest.approx(summary["val"]["miou"], abs=0.01)
    assert summary["val"]["miou"] > 50

    gated = trained(train, root, tmp_path / "gated", *SMALL)
    untrained = "--annotations", root / "val.csv", "--features", root / "features", "--transcripts", root
    zero_shot = miou(nlvl, "zero-shot", *untrained, "--out", tmp_path / "zero")
    assert gated["curve"][0]["miou"] == pytest.approx(zero_shot, abs=0.01)

    deaf = trained(train, root, tmp_path / "deaf", *SMALL, "dataset.train_on_all=true", "dataset.transcripts=none")
    assert deaf["val"]["miou"] < 35
    assert not Localizer.load(tmp_path / "deaf").model.searches_speech


def test_a_superseded_model_is_fine_tuned_but_not_offered(train, towers, tmp_path):
    root = write_talks(tmp_path / "set", SIZES | {"train": 4}, feature_dim=32)
    as_store(root, build_encoder(str(towers)).provenance)
    assert train(root, tmp_path / "new", "model=vslnet_plus_v1").code == 2
    trained(train, root, tmp_path / "stored", *SMALL, "dataset.train_on_all=true", "dataset.transcripts=none")
    description = read_description(tmp_path / "stored")
    description["model"]["name"] = "vslnet_plus_v1"
    (tmp_path / "stored" / "model.json").write_text(json.dumps(description))

    trained(train, root, tmp_path / "tuned", f"init_from={tmp_path / 'stored'}", "dataset.train_on_all=true")
    model = Localizer.load(tmp_path / "tuned").model
    assert model.settings.name == "vslnet_plus_v1" and not model.searches_speech
    assert weights(tmp_path / "tuned") != weights(tmp_path / "stored")
