defaults:
  - base
  - trainer: default
  - text: auto
  - search: none
  - dataset: custom
  - model: vslnet_plus
  - experiment: null
  - _self_
