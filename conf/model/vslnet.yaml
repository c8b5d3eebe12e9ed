# @package _global_
# As published. The values are the defaults of VSLNetSettings and RecipeConfig.
defaults:
  - /family: vslnet
