# @package _global_
# The paper's ablation of VSLBase on Charades-STA: BiLSTM + CAT.
defaults:
  - charades_vslbase

model:
  encoder: bilstm
  fusion: cat
