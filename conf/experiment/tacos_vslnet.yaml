# @package _global_
# VSLNet on TACoS.
defaults:
  - override /dataset: tacos
  - override /model: vslnet
  - override /text: glove
