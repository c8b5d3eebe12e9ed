# @package _global_
# Step boundaries, for nlvl chapters --model.
defaults:
  - override /model: steps
