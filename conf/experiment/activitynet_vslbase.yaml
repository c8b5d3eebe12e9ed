# @package _global_
# VSLBase on ActivityNet Captions.
defaults:
  - override /dataset: activitynet
  - override /model: vslbase
  - override /text: glove

dataset:
  train_on_all: true
