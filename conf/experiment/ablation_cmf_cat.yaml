# @package _global_
# The paper's ablation of VSLBase on Charades-STA: CMF + CAT.
defaults:
  - charades_vslbase

model:
  encoder: cmf
  fusion: cat
