# @package _global_
# VSLBase on TACoS.
defaults:
  - override /dataset: tacos
  - override /model: vslbase
  - override /text: glove
