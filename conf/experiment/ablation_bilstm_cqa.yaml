# @package _global_
# The paper's ablation of VSLBase on Charades-STA: BiLSTM + CQA.
defaults:
  - charades_vslbase

model:
  encoder: bilstm
  fusion: cqa
