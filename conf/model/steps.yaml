# @package _global_
# Step boundaries, after MT-GBD (Ji et al., 2022).
defaults:
  - /family: steps
  - _self_

model:
  width: 48
  members: 3  # networks in the ensemble
  dropout: 0.1
  feature_dropout: 0.5
  transcript: true  # read transcripts, if the training videos have any

# For enough epochs to take 400 steps, and at least 7.
recipe:
  lr: 4.0e-3
  warmup: 0.08
  beta2: 0.98
  weight_decay: 0.05
  batch_size: 6  # stretches of video
  highlight_weight: 1.0  # of the loss on whether any step is going on
  blur: 1.5  # the deviation of the target around a start, in clips
  cut: 0.03  # the probability, per step, of cutting one out
  crop: 0.4  # the probability of cropping a video
  stretch: 0.2  # the largest log change of speed
  mute: 0.15  # the probability of leaving a transcript out
  learned_share: 0.5  # the probability that the features are seen, and not just the signals
