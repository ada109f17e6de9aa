"""Selection of one quantity from a table that has several for each sample, such as counts beside FPKM."""

import re
from collections.abc import Collection, Sequence

from oncolatent.data.units import Units

UNSPECIFIED = ""
"""The quantity of a column whose name states none."""

# In order of preference. A space stands for an optional separator.
_QUANTITY_SPELLINGS = {
    "counts": r"unstranded|num reads|raw|(?:(?:raw|expected|est|estimated|read|gene|umi) )*(?:counts?|reads)",
    "normalized": r"norm(?:ali[sz]ed)?(?: (?:read )?counts?)?|cpm|rpm|tmm",
    "tpm": r"tpm(?: unstranded)?|scaled estimate",
    "fpkm": r"[fr]pkm(?: unstranded)?",
    "log2-counts": r"log 2? (?:cpm|counts?)",
    "log2-tpm": r"log 2? tpm",
    "log2-fpkm": r"log 2? [fr]pkm",
    "other": r"fpkm uq(?: unstranded)?|vst|rlog|z score|cov(?:erage)?|stranded (?:first|second)",
}
_PATTERNS_BY_QUANTITY = {
    quantity: re.compile(spellings.replace(" ", r"[\W_]?"), re.IGNORECASE)
    for quantity, spellings in _QUANTITY_SPELLINGS.items()
}
_ANY_QUANTITY = "|".join(pattern.pattern for pattern in _PATTERNS_BY_QUANTITY.values())
_TAGGED_NAME_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<stem>)(?P<quantity>{_ANY_QUANTITY})",
        rf"(?P<stem>.+?)[\W_]{{1,2}}(?P<quantity>{_ANY_QUANTITY})[)\]]?",
        rf"(?P<quantity>{_ANY_QUANTITY})[\W_]{{1,2}}(?P<stem>.+?)[)\]]?",
    )
]
_KEYWORD_PATTERN = re.compile(r"count|read|raw|norm|[ctr]pm|pkm|tmm|strand|estimate|vst|rlog|score|cov")
_MAX_NAME_LENGTH = 200


def split_quantity(name: str) -> tuple[str, str]:
    """Return the sample and the quantity in a name such as "S1_fpkm". The sample is "" if there is only a quantity."""
    if len(name) <= _MAX_NAME_LENGTH and _KEYWORD_PATTERN.search(name.lower()):
        for tagged_name_pattern in _TAGGED_NAME_PATTERNS:
            if match := tagged_name_pattern.fullmatch(name):
                patterns = _PATTERNS_BY_QUANTITY.items()
                return match["stem"], next(key for key, pattern in patterns if pattern.fullmatch(match["quantity"]))
    return name, UNSPECIFIED


def is_quantity(name: str) -> bool:
    """Return whether `name` is that of a quantity alone, such as "TPM" or "expected_count"."""
    stem, quantity = split_quantity(name)
    return quantity != UNSPECIFIED and not stem


def is_quantity_row(fields: Sequence[str]) -> bool:
    """Return whether `fields`, a row of a header, mostly names quantities."""
    return sum(map(is_quantity, fields)) > len(fields) / 2


def select_quantity(available: Collection[str], units: Units | None) -> str:
    """Return the quantity that has the declared `units` if it is available, and otherwise the least processed."""
    preferences = [units.name if units else "counts", "counts", UNSPECIFIED, *_QUANTITY_SPELLINGS]
    return next(quantity for quantity in preferences if quantity in available)


def get_linear_units(quantity: str) -> str | None:
    """Return the units of `quantity`, or None if it is unspecified or logarithmic, with an unknown pseudocount."""
    return {"counts": "counts", "normalized": "counts", "tpm": "tpm", "fpkm": "fpkm"}.get(quantity)
