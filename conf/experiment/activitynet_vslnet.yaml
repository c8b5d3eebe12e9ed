# @package _global_
# VSLNet on ActivityNet Captions.
defaults:
  - override /dataset: activitynet
  - override /model: vslnet
  - override /text: glove

dataset:
  train_on_all: true
