# @package _global_
defaults:
  - /family: s2vt
