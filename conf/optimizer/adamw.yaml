# The values follow the model's recipe. Biases and norms are left out of the weight decay.
_target_: torch.optim.AdamW
lr: ${recipe.lr}
betas: [0.9, "${recipe.beta2}"]
eps: 1.0e-6
weight_decay: ${recipe.weight_decay}
