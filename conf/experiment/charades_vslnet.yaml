# @package _global_
# VSLNet on Charades-STA.
defaults:
  - override /dataset: charades
  - override /model: vslnet
  - override /text: glove

dataset:
  train_on_all: true
