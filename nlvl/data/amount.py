"""Budgets as people write them."""

import math
import re

from feature_extraction.errors import InputError

Amount = float | str


def parse_amount(amount: Amount) -> float:
    """Up to 1 is a share of the clips, and anything above is a number of them.

    >>> [parse_amount(amount) for amount in ("10%", "0,25", 1, "40")]
    [0.1, 0.25, 1.0, 40.0]
    """
    if re.fullmatch(r"[1-9]\d*(\s*,\s*\d+)+\s*%", str(amount).strip()):
        raise InputError(
            f"the comma in the budget {amount!r} may mark decimals or part a list; "
            "write 10.25% for one budget, or 10%,25% for two in `nlvl evaluate`"
        )
    text = str(amount).strip().replace(",", ".")
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = math.nan
    # "1,000" is a thousand to some and one to others.
    whole = number > 1 and number.is_integer() and not text.endswith("%")
    if not (0 < number <= 1 or whole) or re.fullmatch(r"[1-9]\d*,\d{3}", str(amount)):
        raise InputError(f"the budget is {amount!r}; give a share of the clips such as 0.1 or 10%, or a whole number")
    return number


def budget_label(budget: float) -> str:
    """
    >>> budget_label(0.1), budget_label(40.0)
    ('10%', '40')
    """
    return f"{100 * budget:g}%" if budget <= 1 else f"{budget:g}"


def clips_allowed(amount: Amount, clips: int) -> int:
    """A share is rounded down, but to no less than one clip."""
    number = parse_amount(amount)
    return max(1, math.floor(round(number * clips, 6))) if number <= 1 else min(int(number), clips)


def split_amounts(text: str) -> list[str]:
    """A list with commas, unless the comma marks decimals.

    >>> split_amounts("0.1,0.25"), split_amounts("10,20"), split_amounts("0,25")
    (['0.1', '0.25'], ['10', '20'], ['0,25'])
    """
    # What could be read in two ways is left whole, for `parse_amount` to refuse.
    return [text] if re.fullmatch(r"0,\d+|\d+(\s*,\s*\d+)+\s*%|\d+,\d{3}", text.strip()) else text.split(",")
