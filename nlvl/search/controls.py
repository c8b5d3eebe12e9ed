"""The policies that take no notice of what they see."""

from typing_extensions import override

from feature_extraction.timeline import evenly_spaced
from nlvl.search.policy import Policy, SearchContext, register_policy


@register_policy("uniform")
class Uniform(Policy):
    """Spends the budget on evenly spaced clips."""

    @override
    def run(self, context: SearchContext) -> None:
        budget = context.budget
        budget.look(evenly_spaced(budget.num_clips, budget.left))


@register_policy("random")
class Random(Policy):
    """Spends the budget on clips drawn at random."""

    @override
    def run(self, context: SearchContext) -> None:
        budget = context.budget
        budget.look(context.rng.permutation(budget.num_clips)[: budget.left])
