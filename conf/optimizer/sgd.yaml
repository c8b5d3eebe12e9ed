# The recipes' rates are AdamW's, and SGD needs a much higher one: start from recipe.lr=0.1.
_target_: torch.optim.SGD
lr: ${recipe.lr}
momentum: 0.9
# A recipe's weight decay is AdamW's decoupled one. As SGD's L2 penalty it would be far too strong.
weight_decay: 1.0e-4
