"""`vslnet_plus`, the default model. docs/models.md has its figure and equations."""

# Importing it registers the model.
from nlvl.models.vslnet_plus import v1  # noqa: F401
from nlvl.models.vslnet_plus.ensemble import TrainAugmentation, VSLNetPlus
from nlvl.models.vslnet_plus.settings import VSLNetPlusSettings

__all__ = ["TrainAugmentation", "VSLNetPlus", "VSLNetPlusSettings"]
