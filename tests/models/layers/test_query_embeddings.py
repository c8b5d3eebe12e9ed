import pytest
import torch
from models.vslnet import reference

from nlvl.data.batches import pad
from nlvl.models.layers.query_embeddings import CharCNN
from nlvl.text.vocabulary import NUM_RESERVED

NUM_CHARACTERS = 20


@pytest.mark.parametrize("word_lengths", [(1, 2, 3, 4, 5, 11), (2, 1, 3)], ids=["mixed", "all_under_the_widest_kernel"])
def test_the_character_cnn_equals_conv1d_on_each_word_alone(word_lengths):
    module = reference.with_random_weights(CharCNN(NUM_CHARACTERS, dim=5, dropout=0.2))
    words = [torch.randint(NUM_RESERVED, NUM_CHARACTERS, (length,)) for length in word_lengths]
    characters, _, _ = pad(words)
    expected = torch.stack([reference.char_cnn(module, word) for word in words])
    torch.testing.assert_close(module(characters), expected)
