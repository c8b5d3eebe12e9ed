"""Running Whisper on one window of sound, to get its words and when each is said.

Decoding is greedy and sees no earlier window, so a mistake cannot spread. Words are timed by dynamic time warping
over the decoder's cross-attention, since Whisper's own timestamps are often seconds off.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from feature_extraction.encoders import int8
from feature_extraction.encoders.hub import load_pretrained, load_tokenizer
from feature_extraction.encoders.voice import SPEECH_RATE
from feature_extraction.errors import InputError

# Whisper hears this much at a time, and its encoder gives a state for each frame of this length.
WINDOW_SECONDS = 30
FRAME_SECONDS = 0.02
# A window's text is taken to be invented if its tokens' mean log probability is below this.
MIN_LOG_PROB = -1.0
# A cough or a laugh may pass for a voice, and gives a brief text such as "Thank you." Such a text must reach a higher
# bar, and so must one whose window the model itself takes to have no speech.
SUSPECT_MIN_LOG_PROB = -0.5
BRIEF_TOKENS = 8
NO_SPEECH_PROB = 0.6
# The decoder is stuck once its last tokens are this many repeats of a phrase, and at least this many tokens.
LOOP_REPEATS = 4
LOOP_TOKENS = 24
# The language of a window is in doubt below this probability, and the video's language so far is used.
SURE_LANGUAGE_PROB = 0.8
# The attention is smoothed by a median over this many frames.
MEDIAN_FRAMES = 7
# The smallest deviation that is divided by.
MIN_DEVIATION = 1e-9

# Votes for each language token, in seconds of speech.
LanguageVotes = defaultdict[int, float]


class Word(NamedTuple):
    """A word with its punctuation.

    Attributes:
        start: In seconds from the start of the window.
        end: In seconds from the start of the window.
        text: With the space before it, in a script that has spaces.
    """

    start: float
    end: float
    text: str


class Recognizer:
    """A loaded Whisper model. One thread at a time may use it.

    Args:
        folder: The model, in the format of transformers.
        device: Where to run. On an x86 processor, the linear layers run in int8.

    Raises:
        InputError: If the folder holds no Whisper model that can be loaded.
    """

    def __init__(self, folder: Path, device: torch.device) -> None:
        if load_pretrained("AutoConfig", folder).model_type != "whisper":
            raise InputError(f"{folder}: is not a Whisper model")
        options = {"use_safetensors": True, "attn_implementation": "sdpa", "dtype": torch.float32}
        self._model = load_pretrained("WhisperForConditionalGeneration", folder, **options).to(device).eval()
        self._tokenizer = load_tokenizer(folder)
        self._spectrogram = load_pretrained("WhisperFeatureExtractor", folder)
        self._settings = self._model.generation_config
        if not hasattr(self._settings, "no_timestamps_token_id"):
            raise InputError(f"{folder}: lacks Whisper's generation_config.json; copy in that of its base model")
        self._end_token = self._tokenizer.eos_token_id
        self._device = device
        if device.type == "cpu" and int8.available():
            int8.quantize(self._model)

    @torch.inference_mode()
    def recognize(self, samples: np.ndarray, languages: LanguageVotes) -> list[Word]:
        """Transcribe a window in its own language.

        Args:
            samples: float32 (num_samples,) at `SPEECH_RATE`, of at most `WINDOW_SECONDS`.
            languages: The votes of the video's earlier windows. This window's are added.

        Returns:
            The words in order. There are none if the model hears no speech.
        """
        seconds = len(samples) / SPEECH_RATE
        spectrogram = self._spectrogram(samples, sampling_rate=SPEECH_RATE, return_tensors="pt").input_features
        states = self._model.model.encoder(spectrogram.to(self._device)).last_hidden_state

        # What follows the start token tells the language, and whether there is speech.
        logits, past = self._step([self._settings.decoder_start_token_id], states, None)
        no_speech_token = self._settings.no_timestamps_token_id - 1
        no_speech_prob = float(logits.softmax(dim=0)[no_speech_token])
        prompt = [*self._language_and_task(logits, languages, seconds), self._settings.no_timestamps_token_id]

        with self._recording_queries() as queries:
            tokens, mean_log_prob = self._decode(prompt, states, past)
        is_suspect = len(tokens) <= BRIEF_TOKENS or no_speech_prob > NO_SPEECH_PROB
        if not tokens or mean_log_prob < (SUSPECT_MIN_LOG_PROB if is_suspect else MIN_LOG_PROB):
            return []
        num_frames = max(1, int(seconds / FRAME_SECONDS))
        attention = self._attention(queries, states[:, :num_frames], len(tokens) + 1)
        return self._words(tokens, align(attention) * FRAME_SECONDS)

    def _step(self, tokens: list[int], states: Tensor, past: Any) -> tuple[Tensor, Any]:
        """Feed tokens to the decoder, and return the next one's logits (vocabulary,) and the new key-value cache."""
        token_ids = torch.tensor([tokens], device=self._device)
        attention_mask = None
        # These go by position, since releases of transformers differ in their name for the cache.
        output = self._model.model.decoder(token_ids, attention_mask, states, past, use_cache=True)
        return self._model.proj_out(output.last_hidden_state[:, -1])[0], output.past_key_values

    def _language_and_task(self, logits: Tensor, languages: LanguageVotes, seconds: float) -> list[int]:
        """Choose the tokens that ask for a transcript in the window's language. An English-only model takes none."""
        if not getattr(self._settings, "is_multilingual", False):
            return []
        candidates = list(self._settings.lang_to_id.values())
        probs = dict(zip(candidates, logits[candidates].softmax(dim=0).tolist()))
        for token, prob in probs.items():
            languages[token] += prob * seconds
        scores = probs if max(probs.values()) >= SURE_LANGUAGE_PROB else languages
        return [max(scores, key=scores.__getitem__), self._settings.task_to_id["transcribe"]]

    def _decode(self, prompt: list[int], states: Tensor, past: Any) -> tuple[list[int], float]:
        """Decode up to the end token or a loop, and return the text's tokens and their mean log probability."""
        # The prompt and the start token take up positions too.
        max_tokens = self._model.config.max_target_positions - len(prompt) - 1
        tokens: list[int] = []
        log_probs = []
        while True:
            logits, past = self._step(tokens[-1:] or prompt, states, past)
            # The tokens after the end token are timestamps and other special ones.
            logits = logits[: self._end_token + 1]
            logits[[token for token in self._settings.suppress_tokens or () if token < self._end_token]] = -torch.inf
            log_prob, token = logits.log_softmax(dim=0).max(dim=0)
            log_probs.append(float(log_prob))
            if token == self._end_token or len(tokens) == max_tokens:
                break
            tokens.append(int(token))
            if num_repeated := count_looping(tokens):
                del tokens[-num_repeated:]
                break
        return tokens, float(np.mean(log_probs))

    def _alignment_heads(self) -> dict[int, list[int]]:
        """List by decoder layer the heads that follow the sound. If the model names none, they are the upper half."""
        config = self._model.config
        named = getattr(self._settings, "alignment_heads", None)
        if not named or any(layer >= config.decoder_layers for layer, _ in named):
            upper_layers = range(config.decoder_layers // 2, config.decoder_layers)
            return {layer: list(range(config.decoder_attention_heads)) for layer in upper_layers}
        heads: dict[int, list[int]] = {}
        for layer, head in named:
            heads.setdefault(layer, []).append(head)
        return heads

    @contextmanager
    def _recording_queries(self) -> Iterator[dict[int, list[Tensor]]]:
        """Record by layer the cross-attention's query (dim,) at each step, since fused attention returns no weights."""

        def record(layer_queries: list[Tensor], _module: object, _inputs: object, output: Tensor) -> None:
            layer_queries.append(output[0, -1].clone())

        queries: dict[int, list[Tensor]] = {layer: [] for layer in self._alignment_heads()}
        with ExitStack() as hooks:
            for layer, layer_queries in queries.items():
                projection = self._model.model.decoder.layers[layer].encoder_attn.q_proj
                hooks.enter_context(projection.register_forward_hook(partial(record, layer_queries)))
            yield queries

    def _attention(self, queries: dict[int, list[Tensor]], states: Tensor, num_steps: int) -> np.ndarray:
        """Compute how much more than the others each step attends to each frame, as (num_steps, num_frames)."""
        num_heads = self._model.config.decoder_attention_heads
        by_head = []
        for layer, heads in self._alignment_heads().items():
            keys = self._model.model.decoder.layers[layer].encoder_attn.k_proj(states[0]).unflatten(1, (num_heads, -1))
            steps = torch.stack(queries[layer][:num_steps]).unflatten(1, (num_heads, -1))
            scores = torch.einsum("shd,fhd->hsf", steps[:, heads], keys[:, heads]) / keys.shape[-1] ** 0.5
            by_head += scores.softmax(dim=-1).cpu()
        return np.mean([_standardize_and_smooth(weights) for weights in by_head], axis=0)

    def _words(self, tokens: list[int], times: np.ndarray) -> list[Word]:
        """Group tokens into words. `times` (len(tokens) + 1,) has the start of each token, and the last one's end."""
        words: list[Word] = []
        first = 0
        for stop in range(1, len(tokens) + 1):
            text = self._tokenizer.decode(tokens[first:stop], clean_up_tokenization_spaces=False)
            # One character may take several tokens.
            if not text or text.endswith("\N{REPLACEMENT CHARACTER}"):
                continue
            if not words or _starts_word(text):
                words.append(Word(float(times[first]), float(times[stop]), text))
            else:
                # Punctuation is aligned with the pause after its word, and does not prolong the word.
                end = float(times[stop]) if any(map(str.isalnum, text)) else words[-1].end
                words[-1] = Word(words[-1].start, end, words[-1].text + text)
            first = stop
        return words


def _starts_word(text: str) -> bool:
    """Tell whether text follows a space, or is a wide letter, as those of Chinese and Japanese are."""
    return text[0].isspace() or (text[0].isalpha() and unicodedata.east_asian_width(text[0]) == "W")


def _standardize_and_smooth(weights: Tensor) -> np.ndarray:
    """Standardize one head's attention (num_steps, num_frames) over the steps, and take a running median over time."""
    standardized = (weights - weights.mean(dim=0)) / weights.std(dim=0, correction=0).clamp(min=MIN_DEVIATION)
    padded = torch.nn.functional.pad(standardized, (MEDIAN_FRAMES // 2, MEDIAN_FRAMES // 2), mode="replicate")
    return padded.unfold(1, MEDIAN_FRAMES, 1).median(dim=-1).values.numpy()


def align(attention: np.ndarray) -> np.ndarray:
    """Find, by dynamic time warping, the path through steps and frames that gathers the most attention.

    Args:
        attention: (num_steps, num_frames).

    Returns:
        (num_steps,) the frame at which each step starts. They never go back.

    >>> align(np.array([[1, 1, -1, -1], [-1, -1, 1, -1], [-1, -1, -1, 1]])).tolist()
    [0, 2, 3]
    """
    num_steps, num_frames = attention.shape
    # Column f holds each step's attention to the frames before f.
    sums = np.pad(attention.cumsum(axis=1), ((0, 0), (1, 0)))
    # The most that the steps so far can gather, if they share out the frames before f.
    best = sums[0]
    gains_by_start = []
    for step in range(1, num_steps):
        gains_by_start.append(best - sums[step])
        best = np.maximum.accumulate(gains_by_start[-1]) + sums[step]

    starts = np.zeros(num_steps, int)
    end = num_frames
    for step in range(num_steps - 1, 0, -1):
        end = int(gains_by_start[step - 1][: end + 1].argmax())
        starts[step] = end
    return starts


def count_looping(tokens: list[int]) -> int:
    """Tell whether a decoder is stuck in a loop.

    Args:
        tokens: What it has given so far.

    Returns:
        How many of the last tokens only repeat a phrase, or 0 if they are too few to be a loop.

    >>> count_looping([7] + [1, 2] * 12), count_looping([7] + [1, 2] * 3)
    (22, 0)
    """
    for period in range(1, len(tokens) // LOOP_REPEATS + 1):
        repeats = max(LOOP_REPEATS, -(-LOOP_TOKENS // period))
        if tokens[-period * repeats :] == tokens[-period:] * repeats:
            return period * (repeats - 1)
    return 0
