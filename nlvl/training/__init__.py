"""The training engine. Only this package imports Lightning and Hydra; `recipes` holds what is particular to a model."""
