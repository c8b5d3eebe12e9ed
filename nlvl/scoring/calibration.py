"""Turning a network's evidence into a probability that the sentence happens, and choosing when to say no."""

from dataclasses import dataclass

import numpy as np

# Aiming above 90% leaves room for new videos to be harder than the validation ones.
TRUE_QUERIES_KEPT = 0.95


@dataclass(frozen=True)
class Calibration:
    """score = sigmoid(slope * evidence + bias). A moment scoring under `threshold` is no match."""

    slope: float = 1.0
    bias: float = 0.0
    threshold: float = 0.0

    def __call__(self, evidence: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0.0, -(self.slope * evidence.astype(np.float64) + self.bias)))


def fit_calibration(present: np.ndarray, absent: np.ndarray) -> Calibration:
    """Platt scaling at even odds, on the best moment's evidence for sentences that do and do not happen."""
    sizes = [len(present), len(absent)]
    inputs = np.stack([np.concatenate([present, absent]), np.ones(sum(sizes))], axis=1)
    # Platt's softened targets keep the fit finite when the two groups do not overlap.
    targets = np.repeat([(sizes[0] + 1) / (sizes[0] + 2), 1 / (sizes[1] + 2)], sizes)
    weights = np.repeat([1 / size for size in sizes], sizes)
    # A logistic curve's slope is at most 1/4, so steps with this fixed curvature never overshoot.
    step = np.linalg.pinv((inputs.T * weights) @ inputs / 4)
    fitted = np.zeros(2)
    for _ in range(500):
        fitted -= step @ inputs.T @ (weights * (Calibration(*fitted)(inputs[:, 0]) - targets))
    # A positive slope keeps the ranking of moments, even if the network has learned nothing.
    slope, bias = max(float(fitted[0]), 1e-3), float(fitted[1])
    # Below the k-th lowest of n true queries falls a share k / (n + 1) of new ones.
    dropped = int((1 - TRUE_QUERIES_KEPT) * (len(present) + 1))
    lowest = np.sort(present)[dropped - 1] if dropped else min(present.min(), np.median(absent))
    return Calibration(slope, bias, float(Calibration(slope, bias)(np.array(lowest))))
