# @package _global_
# The values are the defaults of PlusSettings and PlusRecipeConfig.
defaults:
  - /family: vslnet_plus
