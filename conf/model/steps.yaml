# @package _global_
defaults:
  - /family: steps
