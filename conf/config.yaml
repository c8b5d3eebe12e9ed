defaults:
  - base
  - trainer: default
  - text: auto
  - dataset: custom
  - model: vslnet
  - experiment: null
  - _self_
