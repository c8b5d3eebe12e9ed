# Warms up, and falls in a straight line to zero.
_target_: nlvl.training.optimization.linear
warmup: ${recipe.warmup}
