import pytest
import torch
from models.vslnet import reference

from nlvl.data.batches import pad
from nlvl.models.vslnet.packing import Padded
from nlvl.models.vslnet.sequence_encoders import CMF, BiLSTM

DIM = 12
NUM_HEADS = 3
VIDEO_LENGTHS = (9, 20, 1)
QUERY_LENGTHS = (3, 7, 1, 4, 7)


def encode_videos_and_queries(encoder):
    """Pass two batches, padded with noise, through the encoder together. Gives each sequence with its encoding."""
    sequences = []
    batches = []
    for lengths in (VIDEO_LENGTHS, QUERY_LENGTHS):
        batch = [torch.randn(length, DIM, dtype=torch.float64) for length in lengths]
        values, mask, _ = pad(batch)
        values[~mask] = 10 * torch.randn_like(values[~mask])
        sequences += batch
        batches.append(Padded(values, mask, lengths))
    videos, queries = encoder(*batches)
    return [(sequence, encoded[: len(sequence)]) for sequence, encoded in zip(sequences, [*videos, *queries])]


# Attention takes another path in training. A dropout rate this small drops nothing.
@pytest.mark.parametrize("training", [False, True], ids=["evaluation", "training"])
def test_cmf_follows_the_paper(training):
    encoder = reference.with_random_weights(CMF(DIM, NUM_HEADS, num_positions=20, dropout=1e-12)).train(training)
    for sequence, encoded in encode_videos_and_queries(encoder):
        torch.testing.assert_close(encoded, reference.cmf(encoder, sequence, NUM_HEADS))


def test_cmf_without_its_other_parts_is_pre_norm_residual_self_attention():
    encoder = reference.with_random_weights(CMF(DIM, NUM_HEADS, num_positions=20, dropout=0.2))
    for parameter in (encoder.positions, *encoder.blocks.parameters(), *encoder.output.parameters()):
        parameter.data.zero_()
    for sequence, encoded in encode_videos_and_queries(encoder):
        normed = reference.layer_norm(encoder.attention_norm, sequence)
        torch.testing.assert_close(encoded, sequence + reference.self_attention(encoder, normed, NUM_HEADS))


def test_the_backward_lstm_starts_at_each_sequences_own_end():
    encoder = reference.with_random_weights(BiLSTM(DIM, dropout=0.2))
    for sequence, encoded in encode_videos_and_queries(encoder):
        torch.testing.assert_close(encoded, reference.bilstm(encoder, sequence))
