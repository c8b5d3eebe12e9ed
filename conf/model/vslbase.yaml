# @package _global_
# VSLNet without query-guided highlighting.
defaults:
  - /family: vslbase
  - _self_

model:
  highlight: false
