import pytest
import torch
from models.vslnet import reference

from nlvl.data.batches import pad
from nlvl.models.vslnet.fusion import ContextQueryAttention, SentenceFusion

DIM = 6
VIDEO_INDEX = torch.tensor([1, 0, 1, 2, 1])
QUERY_LENGTHS = (3, 7, 1, 4, 7)


def random_sequences(lengths):
    """The sequences, the same padded with noise, and their mask."""
    sequences = [torch.randn(length, DIM, dtype=torch.float64) for length in lengths]
    padded, mask, _ = pad(sequences)
    padded[~mask] = 10 * torch.randn_like(padded[~mask])
    return sequences, padded, mask


@pytest.mark.parametrize("video_lengths", [(5, 9, 1), (4, 4, 4)], ids=["padded", "unpadded"])
@pytest.mark.parametrize("is_followed", [False, True], ids=["alone", "followed_by_sentence_fusion"])
def test_context_query_attention_follows_the_paper(video_lengths, is_followed):
    attention = reference.with_random_weights(ContextQueryAttention(DIM, dropout=0.2))
    followed_by = reference.with_random_weights(SentenceFusion(DIM)) if is_followed else None
    videos, padded_videos, video_mask = random_sequences(video_lengths)
    queries, padded_queries, word_mask = random_sequences(QUERY_LENGTHS)
    clip_mask = None if video_mask.all() else video_mask[VIDEO_INDEX]

    fused = attention(padded_videos, VIDEO_INDEX, clip_mask, padded_queries, word_mask, followed_by)

    for index, words in enumerate(queries):
        expected = reference.context_query_attention(attention, videos[VIDEO_INDEX[index]], words)
        if is_followed:
            expected = reference.sentence_fusion(followed_by, expected, words)
        torch.testing.assert_close(fused[index, : len(expected)], expected)


def test_sentence_fusion_joins_the_pooled_query_to_each_clip():
    fusion = reference.with_random_weights(SentenceFusion(DIM))
    videos, padded_videos, _ = random_sequences((5, 9, 1))
    queries, padded_queries, word_mask = random_sequences(QUERY_LENGTHS)

    fused = fusion(padded_videos[VIDEO_INDEX], padded_queries, word_mask)

    for index, words in enumerate(queries):
        expected = reference.sentence_fusion(fusion, videos[VIDEO_INDEX[index]], words)
        torch.testing.assert_close(fused[index, : len(expected)], expected)
