"""The policies that never look at what they see."""

from feature_extraction.timeline import evenly_spaced
from nlvl.search.budget import Errand


class Uniform:
    takes_preview = False

    def run(self, errand: Errand) -> None:
        errand.budget.look(evenly_spaced(errand.budget.count, errand.budget.left))


class Random:
    takes_preview = False

    def run(self, errand: Errand) -> None:
        errand.budget.look(errand.rng.permutation(errand.budget.count)[: errand.budget.left])
