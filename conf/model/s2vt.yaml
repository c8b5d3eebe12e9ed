# @package _global_
# S2VT (Venugopalan et al., 2015).
defaults:
  - /family: s2vt
  - _self_

model:
  embedding: 256
  width: 256
  frames: 8  # a moment is averaged to this many feature vectors
  dropout: 0.3
  beam: 3
  longest: 40  # words
  first_stream: null  # the weight of the first of two feature streams; null chooses it on validation

# For enough epochs to take 900 steps, and at least 10.
recipe:
  lr: 3.0e-3
  warmup: 0.05
  beta2: 0.98
  weight_decay: 0.01
  batch_size: 32  # moments
  crop: 0.3  # each end of a moment moves inwards by up to this fraction
