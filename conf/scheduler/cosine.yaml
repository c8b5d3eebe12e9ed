# Warms up, and falls along half a cosine wave to zero.
_target_: nlvl.training.optimization.cosine
warmup: ${recipe.warmup}
