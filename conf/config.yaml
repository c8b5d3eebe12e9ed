defaults:
  - base
  - trainer: default
  - text: auto
  - dataset: custom
  - model: vslnet_plus
  - experiment: null
  - _self_
