"""Parsing and printing clip budgets: how many of a video's clips a search may encode."""

import math
import re

from feature_extraction.errors import InputError

# A budget as the user gave it: 0.1, "10%" or "40".
BudgetAmount = float | str

# A fraction of the clips is rounded to this many decimals before it is rounded down, so that 0.29 of 100 clips is 29.
_PRODUCT_DECIMALS = 6

# "10,25%" is one budget to some and two to others.
_DECIMALS_OR_LIST = re.compile(r"[1-9]\d*(\s*,\s*\d+)+\s*%")
# "1,000" is a thousand to some and one to others.
_DECIMALS_OR_THOUSANDS = re.compile(r"[1-9]\d*,\d{3}")
# "0,25" is a single budget. What could be read in two ways is also left whole, for `parse_budget` to refuse.
_NOT_A_LIST = re.compile(r"0,\d+|\d+(\s*,\s*\d+)+\s*%|\d+,\d{3}")


def parse_budget(amount: BudgetAmount) -> float:
    """Read a budget as a number.

    Args:
        amount: A fraction, a percentage or a whole number. A comma may mark decimals.

    Returns:
        A fraction of the clips if it is at most 1, and otherwise a number of clips.

    Raises:
        InputError: If it is none of these, or its comma could be read in two ways.

    >>> [parse_budget(amount) for amount in ("10%", "0,25", 1, "40")]
    [0.1, 0.25, 1.0, 40.0]
    """
    text = str(amount).strip()
    if _DECIMALS_OR_LIST.fullmatch(text):
        raise InputError(
            f"the comma in the budget {amount!r} may mark decimals or part a list; "
            "write 10.25% for one budget, or 10%,25% for two in `nlvl evaluate`"
        )
    try:
        number = float(text.replace(",", ".").removesuffix("%"))
    except ValueError:
        number = math.nan
    is_percentage = text.endswith("%")
    if is_percentage:
        number /= 100

    is_fraction = 0 < number <= 1
    is_num_clips = number > 1 and number.is_integer() and not is_percentage
    if not (is_fraction or is_num_clips) or _DECIMALS_OR_THOUSANDS.fullmatch(str(amount)):
        raise InputError(
            f"the budget is {amount!r}; give a fraction of the clips such as 0.1 or 10%, or a whole number"
        )
    return number


def budget_label(budget: float) -> str:
    """Write a budget for a table or a message.

    Args:
        budget: A result of `parse_budget`.

    Returns:
        A percentage for a fraction, and otherwise the number of clips.

    >>> budget_label(0.1), budget_label(40.0)
    ('10%', '40')
    """
    return f"{100 * budget:g}%" if budget <= 1 else f"{budget:g}"


def clips_allowed(amount: BudgetAmount, num_clips: int) -> int:
    """Count the clips of one video that a budget allows.

    Args:
        amount: A budget, in any form that `parse_budget` takes.
        num_clips: How many clips the video has.

    Returns:
        The number of clips. A fraction is rounded down, but to no less than one clip.

    >>> clips_allowed("10%", 25), clips_allowed("1%", 25), clips_allowed(40, 25)
    (2, 1, 25)
    """
    budget = parse_budget(amount)
    if budget > 1:
        return min(int(budget), num_clips)
    return max(1, math.floor(round(budget * num_clips, _PRODUCT_DECIMALS)))


def split_budgets(text: str) -> list[str]:
    """Split a list of budgets at its commas, unless the comma may mark decimals.

    Args:
        text: One budget or several, as typed on the command line.

    Returns:
        The budgets, not yet parsed.

    >>> split_budgets("0.1,0.25"), split_budgets("10,20"), split_budgets("0,25")
    (['0.1', '0.25'], ['10', '20'], ['0,25'])
    """
    if _NOT_A_LIST.fullmatch(text.strip()):
        return [text]
    return text.split(",")
