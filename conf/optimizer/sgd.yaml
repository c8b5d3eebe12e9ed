# @package _global_
optimizer:
  _target_: torch.optim.SGD
  lr: ${recipe.lr}
  momentum: 0.9
  weight_decay: ${recipe.weight_decay}

# The models' own values are for AdamW. SGD needs a much higher rate, and its weight decay is an L2 penalty.
recipe:
  lr: 0.1
  weight_decay: 1.0e-4
