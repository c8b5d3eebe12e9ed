import shutil
from unittest.mock import patch

import pytest
import torch

from feature_extraction.errors import InputError
from nlvl.inference.localizer import Localizer
from nlvl.text import TextConfig, TextContext
from nlvl.text.glove import read_glove
from nlvl.text.pretrained import PretrainedText

WORDS = "the red green blue square cross triangle moves left right up down"


@pytest.fixture
def bert(tmp_path):
    from transformers import BertConfig, BertModel, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=32, **sizes)).save_pretrained(
        tmp_path / "bert"
    )
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(tmp_path / "bert")
    return tmp_path / "bert"


def pretrained_text(folder):
    return PretrainedText(TextContext(TextConfig(model=str(folder)), pooled=False))


def test_glove_keeps_wanted_and_common_words(tmp_path):
    (tmp_path / "g.txt").write_text("the 1 2\nParis 0 0\nof 3 4\nat name@x 9 9\nrare 5 6\nat 7 8\n")
    vectors = read_glove(tmp_path / "g.txt", {"at", "absent"}, num_common=2)
    assert {word: vector.tolist() for word, vector in vectors.items()} == {"the": [1, 2], "of": [3, 4], "at": [7, 8]}
    (tmp_path / "g.txt").write_text("the 1 2\nof 3\n")
    with pytest.raises(InputError, match=r"g\.txt:2: expected a word and 2 numbers"):
        read_glove(tmp_path / "g.txt", {"of"}, num_common=0)


@pytest.mark.parametrize("name", ["vslnet", "vslnet_plus"])
def test_glove_vectors_stay_frozen(train, shapes, tmp_path, name):
    (tmp_path / "g.txt").write_text("red 1 2 3\nleft 4 5 6\n")
    assert train(shapes, tmp_path / "run", f"model={name}", f"text.glove={tmp_path / 'g.txt'}").code == 0
    weights = Localizer.load(tmp_path / "run").model.network.state_dict()
    (vectors,) = (value for key, value in weights.items() if key.endswith(".vectors"))
    assert vectors[2:].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("name", ["vslnet", "vslnet_plus"])
def test_a_run_carries_its_transformer(nlvl, train, shapes, bert, tmp_path, name):
    trained = train(shapes, tmp_path / "run", f"model={name}", f"text.model={bert}").json
    shutil.rmtree(bert)
    scored = nlvl("evaluate", tmp_path / "run", "--split", "val", "--json").json
    assert scored["miou"] == pytest.approx(trained["val"]["miou"], abs=1e-3)


def test_cached_vectors_equal_fresh_ones_and_follow_the_weights(bert):
    queries = ["red square", "the blue cross moves up", "red square"]
    fresh = pretrained_text(bert).tokens(queries)
    pretrained_text(bert).preload(queries)
    cached = pretrained_text(bert)
    with patch.object(cached, "encode", side_effect=AssertionError("not cached")):
        cached.preload(queries)
        torch.testing.assert_close(cached.tokens(queries).values, fresh.values)
    changed = pretrained_text(bert)
    next(changed._encoder.parameters()).data.normal_()
    changed.preload(queries)
    assert not torch.allclose(changed.tokens(queries).values, fresh.values)


def test_a_long_query_is_read_in_pieces_and_not_cut(bert):
    text = pretrained_text(bert)
    halves = text.tokens(["red " * 20, "blue " * 20]).values
    torch.testing.assert_close(text.tokens(["red " * 20 + "blue " * 20]).values[0], halves.flatten(0, 1))
