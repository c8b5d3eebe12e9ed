# @package _global_
# As published. The values are the defaults of VSLNetSettings and PublishedRecipeConfig.
defaults:
  - /family: vslnet
