# @package _global_
# S2VT captions, for nlvl chapters --captioner.
defaults:
  - override /model: s2vt
