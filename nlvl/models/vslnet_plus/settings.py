"""The hyperparameters of `vslnet_plus`."""

from dataclasses import dataclass

from feature_extraction.errors import InputError
from nlvl.models.base import ModelSettings

# The learned match between a clip and a query is read in this many slices of their vectors.
NUM_SLICES = 8


@dataclass
class VSLNetPlusSettings(ModelSettings):
    """The hyperparameters of `vslnet_plus`.

    Attributes:
        scorers: How many span heads are trained side by side and averaged. None chooses by the size of the data.
        width: The dimension of the learned match.
        head_width: The dimension of the U-Net.
        levels: How many times the U-Net halves the video.
        dropout: The rate within the network.
        feature_dropout: The rate on the features.
        closed_form: Use the ridge projection's matches. This and the next three are switches for ablations.
        learned_match: Use the match that is learned by gradient.
        sub_row: Place boundaries within a clip.
        expected_iou: Rank spans by their expected IoU, and not by their probability.
        blind: See zeros in place of the video, to measure what the sentence alone gives away.
    """

    name: str = "vslnet_plus"
    scorers: int | None = None
    width: int = 128
    head_width: int = 48
    levels: int = 4
    dropout: float = 0.1
    feature_dropout: float = 0.5
    closed_form: bool = True
    learned_match: bool = True
    sub_row: bool = True
    expected_iou: bool = True
    blind: bool = False

    def __post_init__(self) -> None:
        if min(self.width, self.head_width) < 1 or self.width % NUM_SLICES or self.levels < 0:
            raise InputError(f"model.width must be a multiple of {NUM_SLICES}, head_width positive, levels at least 0")
        if not (0 <= self.dropout < 1 and 0 <= self.feature_dropout < 1):
            raise InputError("model.dropout and model.feature_dropout must be at least 0 and below 1")
        if self.scorers is not None and self.scorers < 1:
            raise InputError("model.scorers must be at least 1")
