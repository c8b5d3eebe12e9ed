"""Finding a moment while encoding few clips: the budget, the policies, and the one registry of them."""

from collections.abc import Mapping
from typing import Any

from feature_extraction.errors import InputError
from nlvl.search.action_search import ActionSearch, StoppingActionSearch
from nlvl.search.adaptive import Adaptive
from nlvl.search.budget import Policy
from nlvl.search.controls import Random, Uniform
from nlvl.search.glimpse import Glimpse

DEFAULT_POLICY = "adaptive"
RULES: dict[str, Policy] = {"adaptive": Adaptive(), "uniform": Uniform(), "random": Random()}
LEARNED: dict[str, type[Any]] = {
    "action_search": ActionSearch,
    "action_search_stop": StoppingActionSearch,
    "glimpse": Glimpse,
}


def choose_policy(name: str | None, learned: Mapping[str, Any]) -> Policy:
    """`learned` holds the policies that a model was trained with."""
    name = name or DEFAULT_POLICY
    if name in LEARNED and name not in learned:
        raise InputError(f"the policy {name} is learned, and needs a model trained with search={name}")
    if name not in RULES and name not in learned:
        raise InputError(f"no policy is named {name!r}; there are {', '.join([*RULES, *LEARNED])}")
    return RULES.get(name) or learned[name]
