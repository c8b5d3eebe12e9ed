"""`vslnet_plus`, the default model. docs/models.md has its figure and equations."""

from nlvl.models.vslnet_plus.ensemble import TrainAugmentation, VSLNetPlus
from nlvl.models.vslnet_plus.settings import VSLNetPlusSettings

__all__ = ["TrainAugmentation", "VSLNetPlus", "VSLNetPlusSettings"]
