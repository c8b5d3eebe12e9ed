"""How each family of models is trained: its batches, its loss, its validation and its `recipe.*` settings."""

# Importing a recipe's module registers it.
from nlvl.training.recipes import s2vt, step_boundaries, vslnet, vslnet_plus  # noqa: F401
from nlvl.training.recipes.recipe import Recipe, RecipeConfig, recipe_for, register_recipe
from nlvl.training.recipes.span_recipe import SpanRecipe, SpanRecipeConfig

__all__ = ["Recipe", "RecipeConfig", "SpanRecipe", "SpanRecipeConfig", "recipe_for", "register_recipe"]
