"""The policies that never look at what they see."""

from nlvl.search.budget import Errand
from nlvl.search.filling import even


class Uniform:
    takes_preview = False

    def run(self, errand: Errand) -> None:
        errand.budget.look(even(errand.budget.count, errand.budget.left))


class Random:
    takes_preview = False

    def run(self, errand: Errand) -> None:
        errand.budget.look(errand.rng.permutation(errand.budget.count)[: errand.budget.left])
