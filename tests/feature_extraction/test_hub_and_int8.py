import shutil
import sys

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from towers import save_towers
from videos import FRAMES

from feature_extraction.encoders import build_encoder, encoder_of, int8
from feature_extraction.encoders.builtin import HUB_NAMES
from feature_extraction.encoders.hub import REVISIONS
from feature_extraction.encoders.protocol import EncoderOptions
from feature_extraction.errors import InputError
from nlvl.text import TextConfig, TextContext
from nlvl.text.pretrained import DEFAULT_MODEL, PretrainedText

NEWER_COMMIT = "f" * 40


@pytest.fixture
def downloaded(tmp_path, monkeypatch):
    """Puts a model's folder in an empty hub cache as a commit of a name, and makes it `main`. The hub is offline."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def add(name, commit, folder):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(folder, repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(commit)

    return add


@pytest.fixture(scope="module")
def other_towers(tmp_path_factory):
    return save_towers(tmp_path_factory.mktemp("other"), "clip")


@pytest.mark.parametrize(("short_name", "name"), HUB_NAMES.items())
def test_a_default_encoder_stays_at_its_revision(downloaded, towers, other_towers, short_name, name):
    downloaded(name, REVISIONS[name], towers)
    downloaded(name, NEWER_COMMIT, other_towers)
    provenance = build_encoder(short_name).provenance
    assert provenance == build_encoder(str(towers)).provenance
    assert provenance.source == name
    assert encoder_of(provenance).provenance == provenance


def pooled_text_encoder(source):
    return PretrainedText(TextContext(TextConfig(model=str(source)), pooled=True))


def test_the_default_text_encoder_stays_at_its_revision(downloaded, towers, other_towers):
    downloaded(DEFAULT_MODEL, REVISIONS[DEFAULT_MODEL], towers)
    downloaded(DEFAULT_MODEL, NEWER_COMMIT, other_towers)
    by_name = pooled_text_encoder(DEFAULT_MODEL).tokens(["red square"])
    by_folder = pooled_text_encoder(towers).tokens(["red square"])
    torch.testing.assert_close(by_name.values, by_folder.values)


def test_another_revision_never_stands_in(downloaded, towers):
    downloaded(HUB_NAMES["siglip2"], NEWER_COMMIT, towers)
    with pytest.raises(InputError, match="nor a model that could be fetched"):
        build_encoder("siglip2")


def test_any_other_name_means_its_main_branch(downloaded, towers):
    downloaded("someone/towers", NEWER_COMMIT, towers)
    assert build_encoder("someone/towers").provenance == build_encoder(str(towers)).provenance


@pytest.fixture
def without_tokenizer(other_towers, tmp_path):
    return shutil.copytree(other_towers, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))


def test_a_tokenizers_missing_library_is_named(without_tokenizer, monkeypatch):
    monkeypatch.setitem(sys.modules, "fugashi", None)
    (without_tokenizer / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nred\nblue\n")
    (without_tokenizer / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab"}'
    )
    with pytest.raises(InputError, match=r"^cannot load the model .*fugashi.*Install that library with pip$"):
        build_encoder(str(without_tokenizer)).embed(["red"])


def test_a_model_without_its_tokenizer_files_is_refused(without_tokenizer):
    with pytest.raises(InputError, match="its tokenizer has no vocabulary"):
        build_encoder(str(without_tokenizer)).embed(["red"])
    with pytest.raises(InputError, match="its tokenizer has no vocabulary"):
        pooled_text_encoder(without_tokenizer)


@pytest.fixture
def untried():
    """Forgets the outcome of the int8 trial, before the test and after it."""
    int8.available.cache_clear()
    yield
    int8.available.cache_clear()


def remove_the_operators(monkeypatch):
    monkeypatch.setattr(torch.ops, "onednn", torch.ops.no_such_namespace)


def require_another_argument(monkeypatch):
    real = torch.ops.onednn.qlinear_pointwise
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", lambda *arguments: real(*arguments[:-1]))


def ignore_the_zero_point(monkeypatch):
    real = torch.ops.onednn.qlinear_pointwise
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", lambda x, scale, _, *rest: real(x, scale, 0, *rest))


on_x86 = pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="int8 needs AVX")


@on_x86
@pytest.mark.parametrize("change", [remove_the_operators, require_another_argument, ignore_the_zero_point])
def test_a_torch_with_other_int8_operators_answers_in_float32(untried, towers, monkeypatch, change):
    change(monkeypatch)
    encoder = build_encoder(str(towers), EncoderOptions(device="cpu"))
    exact = build_encoder(str(towers), EncoderOptions(device="cpu", precision="float32"))
    clips = FRAMES[:3, None, :32, :32].copy()
    assert encoder.provenance.precision == "float32"
    np.testing.assert_array_equal(encoder.encode(clips), exact.encode(clips))


@on_x86
def test_this_torch_passes_the_int8_trial_and_keeps_its_random_numbers(untried, towers):
    state = torch.get_rng_state()
    assert build_encoder(str(towers), EncoderOptions(device="cpu")).provenance.precision == "int8"
    assert torch.equal(torch.get_rng_state(), state)
