# What `nlvl train` starts from. Each line is a folder here, whose choice the command line can change: model=vslnet.
defaults:
  - base
  - trainer: default
  - logger: tensorboard
  - callbacks: none
  - text: auto
  - search: none
  - dataset: custom
  - model: vslnet_plus
  - optimizer: adamw
  - scheduler: linear
  - experiment: null
  - _self_
