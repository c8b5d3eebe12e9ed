# @package _global_
# val_1 and val_2 share their videos, so validation is held out from the training videos.
# The test split is val_1; `nlvl evaluate --split val_2` scores the other.
dataset:
  name: activitynet
  train: train.json
  test: val_1.json
text:
  character_width: 100
