# @package _global_
# VSLBase on Charades-STA.
defaults:
  - override /dataset: charades
  - override /model: vslbase
  - override /text: glove

dataset:
  train_on_all: true
