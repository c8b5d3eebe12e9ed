# Warms up, and stays there.
_target_: nlvl.training.optimization.constant
warmup: ${recipe.warmup}
