"""Training. Only this package imports Lightning and Hydra."""
