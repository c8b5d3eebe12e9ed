from itertools import product

import pytest
import torch
from models.vslnet import reference

from nlvl.data.batches import collate
from nlvl.models import InputSpec
from nlvl.models.vslnet.network import CHOICES, VSLNet, VSLNetSettings
from nlvl.text import TextConfig, TextSpec
from nlvl.text.vocabulary import UNKNOWN, Vocabulary

QUERIES = ["a man sat", "somebody extraordinarily tall opens the refrigerator door", "go"]
VOCABULARY = Vocabulary.of(QUERIES[:2])
PUBLISHED_SPEC = InputSpec(1024, TextSpec("glove", dim=300, num_words=50, num_characters=40, character_dim=50))
SMALL_SPEC = InputSpec(6, VOCABULARY.spec("words", TextConfig(word_width=5, character_width=4)))

# Two of the three videos have several queries, and the queries are not in the videos' order.
VIDEO_LENGTHS = (9, 14, 1)
VIDEO_OF = [1, 0, 1, 2, 0, 1]
BATCH_QUERIES = QUERIES * 2

every_variant = pytest.mark.parametrize(("highlight", *CHOICES), list(product((True, False), *CHOICES.values())))


def small_network(**switches):
    return reference.with_random_weights(VSLNet(VSLNetSettings(width=12, heads=3, **switches), SMALL_SPEC))


def padded_batch():
    """A batch, and each of its queries as the reference takes it: features, word ids and spellings."""
    videos = [torch.randn(num_clips, SMALL_SPEC.feature_dim, dtype=torch.float64) for num_clips in VIDEO_LENGTHS]
    examples = []
    for video_index, query in zip(VIDEO_OF, BATCH_QUERIES):
        word_ids = []
        spellings = []
        for word in query.split():
            word_ids.append(VOCABULARY.words.get(word, UNKNOWN))
            spellings.append([VOCABULARY.characters.get(character, UNKNOWN) for character in word])
        examples.append((videos[video_index], word_ids, spellings))
    return collate(videos, VIDEO_OF, VOCABULARY.tokens(BATCH_QUERIES)), examples


@pytest.mark.parametrize(("predictor", "count"), [("rnn", 782_971), ("transformer", 672_891)])
def test_parameter_counts_are_the_published_networks(predictor, count):
    network = VSLNet(VSLNetSettings(predictor=predictor), PUBLISHED_SPEC)
    assert sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad) == count


@every_variant
@torch.no_grad()
def test_start_and_end_logits_follow_the_paper(highlight, encoder, fusion, predictor):
    network = small_network(highlight=highlight, encoder=encoder, fusion=fusion, predictor=predictor)
    batch, examples = padded_batch()
    logits = network(batch)
    assert (logits.highlight is not None) == highlight
    for index, example in enumerate(examples):
        start, end = reference.vslnet(network, *example)
        torch.testing.assert_close(logits.start[index, : len(start)], start)
        torch.testing.assert_close(logits.end[index, : len(end)], end)
    assert not logits.start.softmax(dim=1)[~batch.clip_mask].any()
    assert not logits.end.softmax(dim=1)[~batch.clip_mask].any()


@pytest.mark.parametrize("fusion", CHOICES["fusion"])
@torch.no_grad()
def test_highlighting_follows_the_paper_and_scales_the_predictors_input(fusion):
    network = small_network(fusion=fusion)
    # Smaller weights keep the sigmoid from saturating, where multiplying by h would change nothing.
    network.highlight_head.weight *= 0.05
    predictor_inputs = []
    network.predictor.register_forward_pre_hook(lambda _, inputs: predictor_inputs.extend(inputs))
    batch, examples = padded_batch()
    highlight = network(batch).highlight
    (predictor_input,) = predictor_inputs

    for index, example in enumerate(examples):
        clips, words = reference.query_aware_clips(network, *example)
        logits, highlighted_clips = reference.query_guided_highlighting(network, clips, words)
        torch.testing.assert_close(highlight[index, : len(clips)], logits)
        torch.testing.assert_close(predictor_input.values[index, : len(clips)], highlighted_clips)
    assert not highlight.sigmoid()[~batch.clip_mask].any()


@every_variant
def test_padding_changes_no_logit(highlight, encoder, fusion, predictor):
    settings = VSLNetSettings(highlight=highlight, encoder=encoder, fusion=fusion, predictor=predictor)
    network = VSLNet(settings, PUBLISHED_SPEC).eval()
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    videos = [torch.randn(num_clips, 1024) for num_clips in (9, 40, 1)]
    batch = collate(videos, [0, 1, 2], VOCABULARY.tokens(QUERIES))
    batch.features[~batch.mask] = 1000.0
    together = network(batch)
    for index, (video, query) in enumerate(zip(videos, QUERIES)):
        alone = network(collate([video], [0], VOCABULARY.tokens([query])))
        for name in ("start", "end", "highlight") if highlight else ("start", "end"):
            padded_logits = getattr(together, name)[index, : len(video)]
            torch.testing.assert_close(getattr(alone, name)[0], padded_logits, atol=1e-4, rtol=1e-4)


def test_the_training_path_of_attention_matches_the_fused_one():
    network = VSLNet(VSLNetSettings(dropout=1e-9), PUBLISHED_SPEC)
    batch = collate([torch.randn(9, 1024), torch.randn(20, 1024)], [0, 1, 0], VOCABULARY.tokens(QUERIES))
    torch.testing.assert_close(network.train()(batch), network.eval()(batch), atol=1e-4, rtol=1e-4)


def test_the_best_proposal_maximizes_the_product_of_start_and_end():
    network = VSLNet(VSLNetSettings(), PUBLISHED_SPEC).eval()
    batch = collate([torch.randn(30, 1024)], [0, 0, 0], VOCABULARY.tokens(QUERIES))
    logits = network(batch)
    span_probs = (logits.start.softmax(dim=1)[:, :, None] * logits.end.softmax(dim=1)[:, None]).triu()
    best = span_probs.flatten(1).argmax(dim=1)
    expected = torch.stack([best // 30, best % 30 + 1], dim=1)

    proposals = network.propose(batch)
    assert proposals.spans[range(3), proposals.scores.argmax(dim=1)].tolist() == expected.tolist()
