"""Platt scaling of a network's logits into the probability that a sentence happens, and the "no match" threshold."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

# The recall of true queries that the threshold aims for. Above 90%, since new videos may be harder than validation's.
TARGET_RECALL = 0.95
# Iterations of the logistic regression.
FIT_STEPS = 500
# A positive slope keeps the ranking of moments, even if the network has learned nothing.
MIN_SLOPE = 1e-3

# A threshold that follows the amount searched is stated for this many seconds.
REFERENCE_SECONDS = 60.0
# Each stretch of this length is one more chance of a false match.
SECONDS_PER_CHANCE = 15.0
# The threshold rises as this quantile of the highest of that many normal variables does (the Sidak correction).
REFUSED_FRACTION = 0.65
# The logit of a score of exactly 0 or 1 is taken as that of one this far from it.
_SMALLEST_PROB = 1e-15


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    """Compute the logistic function, in a form that cannot overflow.

    Args:
        logits: Of any shape.

    Returns:
        Probabilities of the same shape.
    """
    return np.exp(-np.logaddexp(0.0, -logits))


def logit(prob: float) -> float:
    """Invert `sigmoid`.

    Args:
        prob: From 0 to 1.

    Returns:
        Its log odds, which are finite.
    """
    return math.log(max(prob, _SMALLEST_PROB) / max(1 - prob, _SMALLEST_PROB))


def _chance_level(seconds: float) -> float:
    """The best match that chance gives in so many seconds, in standard deviations of one stretch's."""
    num_chances = max(1, seconds / SECONDS_PER_CHANCE)
    return NormalDist().inv_cdf(REFUSED_FRACTION ** (1 / num_chances))


@dataclass(frozen=True)
class Calibration:
    """The map `score = sigmoid(slope * logits + bias)`, with its threshold. The fields are saved with a model.

    Attributes:
        slope: The factor on the logits.
        bias: What is added after that.
        threshold: A moment whose calibrated score is under this is no match.
        threshold_growth: If this is above zero, `threshold` holds for one minute of video. Its logit rises by this
            much for each standard deviation by which chance matches do, as more is searched.
    """

    slope: float = 1.0
    bias: float = 0.0
    threshold: float = 0.0
    threshold_growth: float = 0.0

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        """Turn logits into probabilities.

        Args:
            logits: A network's uncalibrated scores, of any shape.

        Returns:
            Probabilities of the same shape, in float64.

        >>> Calibration(slope=2.0, bias=-4.0)(np.array([2.0, -np.inf])).tolist()
        [0.5, 0.0]
        """
        return sigmoid(self.slope * logits.astype(np.float64) + self.bias)

    def threshold_for(self, seconds: float) -> float:
        """Give the threshold that keeps false matches equally rare however much is searched.

        Args:
            seconds: The length of the video, or of all the videos together.

        Returns:
            The lowest score that is a match.

        >>> calibration = Calibration(threshold=0.2, threshold_growth=1.0)
        >>> [round(calibration.threshold_for(seconds), 2) for seconds in (15, 60, 3600)]
        [0.09, 0.2, 0.56]
        """
        if not self.threshold_growth:
            return self.threshold
        rise = _chance_level(seconds) - _chance_level(REFERENCE_SECONDS)
        return float(sigmoid(logit(self.threshold) + self.threshold_growth * rise))


def fit_calibration(present: np.ndarray, absent: np.ndarray) -> Calibration:
    """Fit Platt scaling at even prior odds, and choose the threshold that reaches `TARGET_RECALL`.

    Args:
        present: The logit of the best moment for each sentence that happens in its video, of shape (num_present,).
        absent: The same for sentences that do not happen, of shape (num_absent,).

    Returns:
        The calibration. Its slope is positive.
    """
    slope, bias = _fit_platt_scaling(present, absent)
    slope = max(slope, MIN_SLOPE)
    threshold = Calibration(slope, bias)(_threshold_logit(present, absent))
    return Calibration(slope, bias, float(threshold))


def _fit_platt_scaling(present: np.ndarray, absent: np.ndarray) -> tuple[float, float]:
    """The slope and bias of a logistic regression in which both classes weigh the same."""
    num_present = len(present)
    num_absent = len(absent)
    class_sizes = [num_present, num_absent]
    logits = np.concatenate([present, absent])
    inputs = np.stack([logits, np.ones(len(logits))], axis=1)
    # Platt's softened targets keep the fit finite when the two classes do not overlap.
    targets = np.repeat([(num_present + 1) / (num_present + 2), 1 / (num_absent + 2)], class_sizes)
    weights = np.repeat([1 / num_present, 1 / num_absent], class_sizes)

    # Newton's method with a fixed bound on the Hessian. The sigmoid's slope is at most 1/4, so no step overshoots.
    inverse_hessian = np.linalg.pinv((inputs.T * weights) @ inputs / 4)
    parameters = np.zeros(2)
    for _ in range(FIT_STEPS):
        probs = Calibration(*parameters)(logits)
        parameters -= inverse_hessian @ inputs.T @ (weights * (probs - targets))
    slope, bias = parameters.tolist()
    return slope, bias


def _threshold_logit(present: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """The lowest logit that still counts as a match, as an array with no axes."""
    # A fraction k / (n + 1) of new true queries falls below the k-th lowest of n known ones.
    rank = int((1 - TARGET_RECALL) * (len(present) + 1))
    if rank == 0:
        # There are too few true queries for that quantile, so all of them pass.
        return np.array(min(present.min(), np.median(absent)))
    return np.array(np.sort(present)[rank - 1])
