# @package _global_
# VSLBase: the values of vslnet.yaml, without query-guided highlighting.
defaults:
  - vslnet
  - _self_

model:
  name: vslbase
  highlight: false
