# @package _global_
# The paper's ablation of VSLBase on Charades-STA: CMF + CQA.
defaults:
  - charades_vslbase

model:
  encoder: cmf
  fusion: cqa
