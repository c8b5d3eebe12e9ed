"""VSLNet as the paper's equations give it (Zhang et al., ACL 2020), for one video and one query, without padding.

Each function takes the weights of one of nlvl's modules, and runs none of nlvl's code. A sequence is (length, dim).
"""

import torch
from torch import nn
from torch.nn import functional as F

LAYER_NORM_EPSILON = 1e-6
KERNEL_SIZE = 7
UNKNOWN_WORD = 1


def with_random_weights(module):
    """Ready a module for comparison: no dropout, double precision, and no bias left at zero or scale at one."""
    module = module.double().eval()
    for parameter in module.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return module


def linear(layer, x):
    return x @ layer.weight.T + layer.bias


def layer_norm(layer, x):
    centred = x - x.mean(dim=1, keepdim=True)
    variance = centred.square().mean(dim=1, keepdim=True)
    return centred / (variance + LAYER_NORM_EPSILON).sqrt() * layer.weight + layer.bias


def char_cnn(module, character_ids):
    embedded = module.embedding.weight[character_ids].T  # (dim, characters)
    pooled = []
    for kernel_size, layer in enumerate(module.filters, start=1):
        convolution = nn.Conv1d(len(embedded), layer.out_features, kernel_size)
        convolution.weight.data = layer.weight.unflatten(1, (kernel_size, -1)).mT
        convolution.bias.data = layer.bias
        at_least_one_window = F.pad(embedded, (0, max(0, kernel_size - len(character_ids))))
        pooled.append(convolution(at_least_one_window).relu().max(dim=1).values)
    return torch.cat(pooled)


def word_embedding(module, word_ids, spellings):
    words = []
    for word_id, character_ids in zip(word_ids, spellings):
        vector = module.unknown[0] if word_id == UNKNOWN_WORD else module.vectors[word_id]
        words.append(torch.cat([vector, char_cnn(module.char_cnn, character_ids)]))
    return linear(module.project, torch.stack(words))


def conv_block(module, x):
    kernels = module.depthwise.weight.reshape(-1, KERNEL_SIZE).T  # (KERNEL_SIZE, dim)
    padded = F.pad(layer_norm(module.norm, x), (0, 0, KERNEL_SIZE // 2, KERNEL_SIZE // 2))
    convolved = torch.stack([(padded[i : i + KERNEL_SIZE] * kernels).sum(dim=0) for i in range(len(x))])
    return x + linear(module.pointwise, convolved).relu()


def self_attention(module, x, num_heads):
    queries, keys, values = (x @ module.qkv.T + module.qkv_bias).chunk(3, dim=1)
    head_dim = x.shape[1] // num_heads
    heads = []
    for head in range(num_heads):
        part = slice(head * head_dim, (head + 1) * head_dim)
        weights = (queries[:, part] @ keys[:, part].T / head_dim**0.5).softmax(dim=1)
        heads.append(weights @ values[:, part])
    return torch.cat(heads, dim=1)


def cmf(module, x, num_heads):
    x = x + module.positions[: len(x)]
    for index in range(4):
        x = conv_block(module.blocks[index], x)
    x = x + self_attention(module, layer_norm(module.attention_norm, x), num_heads)
    return x + linear(module.output, layer_norm(module.output_norm, x))


def bilstm(module, x):
    forward_states, _ = module.forward_lstm(x)
    backward_states, _ = module.backward_lstm(x.flip(0))
    return torch.cat([forward_states, backward_states.flip(0)], dim=1)


def context_query_attention(module, clips, words):
    a = module.clip_weight[0]
    b = module.word_weight[0]
    c = module.product_weight[0]
    similarity = clips.new_zeros(len(clips), len(words))
    for i, clip in enumerate(clips):
        for j, word in enumerate(words):
            similarity[i, j] = a @ clip + b @ word + c @ (clip * word)
    over_words = similarity.softmax(dim=1)
    over_clips = similarity.softmax(dim=0)
    clip_to_query = over_words @ words
    query_to_clip = over_words @ over_clips.T @ clips
    joined = torch.cat([clips, clip_to_query, clips * clip_to_query, clips * query_to_clip], dim=1)
    return linear(module.output, joined)


def sentence_fusion(module, clips, words):
    sentence = (words @ module.pool.score.weight[0]).softmax(dim=0) @ words
    return linear(module.output, torch.stack([torch.cat([clip, sentence]) for clip in clips]))


def boundary_head(module, states, clips):
    hidden = linear(module.hidden, torch.cat([states, clips], dim=1)).relu()
    return linear(module.output, hidden)[:, 0]


def query_aware_clips(network, features, word_ids, spellings):
    """Embed, encode and fuse. Gives the fused clips and the encoded words."""
    settings = network.settings
    clips = linear(network.video_embedding[1], features)
    words = word_embedding(network.query_embedding, word_ids, spellings)
    if settings.encoder == "cmf":
        clips = cmf(network.encoder, clips, settings.heads)
        words = cmf(network.encoder, words, settings.heads)
    else:
        clips = bilstm(network.encoder, clips)
        words = bilstm(network.encoder, words)
    fuse = context_query_attention if settings.fusion == "cqa" else sentence_fusion
    return fuse(network.fusion, clips, words), words


def query_guided_highlighting(network, clips, words):
    """Gives the logits of h, and the clips multiplied by h."""
    clips = sentence_fusion(network.highlight_fusion, clips, words)
    logits = linear(network.highlight_head, clips)[:, 0]
    return logits, clips * logits.sigmoid()[:, None]


def predict(network, clips):
    """Gives the start logits and the end logits."""
    predictor = network.predictor
    if network.settings.predictor == "rnn":
        start_states, _ = predictor.start_lstm(clips)
        end_states, _ = predictor.end_lstm(start_states)
    else:
        encoded_once = cmf(predictor.encoder, clips, network.settings.heads)
        encoded_twice = cmf(predictor.encoder, encoded_once, network.settings.heads)
        start_states = layer_norm(predictor.start_norm, encoded_once)
        end_states = layer_norm(predictor.end_norm, encoded_twice)
    start_logits = boundary_head(predictor.start_head, start_states, clips)
    end_logits = boundary_head(predictor.end_head, end_states, clips)
    return start_logits, end_logits


def vslnet(network, features, word_ids, spellings):
    """Gives the start logits and the end logits."""
    clips, words = query_aware_clips(network, features, word_ids, spellings)
    if network.settings.highlight:
        _, clips = query_guided_highlighting(network, clips, words)
    return predict(network, clips)
