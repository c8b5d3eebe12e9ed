"""Running the boundary model over a video of any length."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from feature_extraction import timeline
from feature_extraction.transcript import Cue
from nlvl.chapters.markers import remove_markers
from nlvl.inference.outputs import Video
from nlvl.models.layers.query_embeddings import SentenceVector
from nlvl.models.step_boundaries import STARTS, StepNetwork
from nlvl.text import QueryEncoder

CUES_PER_BATCH = 256


@torch.no_grad()
def speech_features(video: Video, cues: Sequence[Cue], text: QueryEncoder, sentence_vector: SentenceVector) -> Tensor:
    """Lay a transcript out over a video's clips, without its spoken step numbers.

    Args:
        video: On the model's grid.
        cues: Its transcript, which may be empty.
        text: The model's query encoder.
        sentence_vector: The model's layer, whose device the result has.

    Returns:
        (T, text dim): the sum of the vectors of what is being said during each clip.
    """
    num_clips = len(video.features)
    speech = sentence_vector.vectors.new_zeros(num_clips, sentence_vector.vectors.shape[1])
    cues = remove_markers(cues)
    for first in range(0, len(cues), CUES_PER_BATCH):
        batch = cues[first : first + CUES_PER_BATCH]
        vectors = sentence_vector(text.tokens([cue.text for cue in batch]).to(speech.device))
        seconds = np.array([(cue.start, cue.end) for cue in batch])
        spans = timeline.to_clips(seconds, num_clips, video.duration).round().astype(int)
        for (start, end), vector in zip(spans.tolist(), vectors):
            speech[start : max(end, start + 1)] += vector
    return speech


@torch.no_grad()
def start_probs(network: StepNetwork, video: Video, speech: Tensor) -> np.ndarray:
    """Predict where steps start.

    Args:
        network: The boundary model.
        video: On its grid.
        speech: From `speech_features`.

    Returns:
        (T,) the probability that a step starts in each clip, averaged over the ensemble and over windows.
    """
    device = next(network.parameters()).device
    features = video.features.to(device)
    speech = speech.to(device)
    num_clips = len(features)
    probs = np.zeros(num_clips)
    for offset, weight in timeline.sliding_windows(num_clips, network.spec.window or num_clips):
        window = slice(offset, offset + len(weight))
        logits = network(features[None, window], speech[None, window])
        probs[window] += logits[:, 0, :, STARTS].sigmoid().mean(dim=0).cpu().numpy() * weight
    return probs
