"""Detection of the entries along a table's gene axis that describe the samples, such as age or a cell type's code."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from oncolatent.data.genes.identifiers import NON_GENE_PATTERN, is_date
from oncolatent.data.io.tables.orientation import is_gene_name
from oncolatent.data.io.tables.vocabulary import is_sample_attribute

# Annotations are joined before or after the genes.
_EDGE_NAME_COUNT = 500
_MIN_STYLE_NAME_COUNT = 10
_MIN_DESCRIPTION_COUNT = 100
_MAX_STYLE_FRACTION = 0.02
_MAX_NAME_LENGTH = 100
# Styles of prose. Each marks an annotation only in a table whose genes are not written in it.
_PROSE_PATTERNS = [
    re.compile(r"(?=.*[a-z]{3})(?!.*///).*[\s=%].*"),
    re.compile(r"[a-z]{3}\D*"),
    re.compile(r"(?!.*(RNA|SRP))\D*[a-z]{3}\D*"),
]
# Among Ensembl IDs, a name without digits is not a gene, unless it is a reporter such as EGFP.
_ABBREVIATION_PATTERN = re.compile(r"\D+(?<!FP)")
_LOWERCASE_PATTERN = re.compile(r"[a-z][a-z\d_.]*")
_COMPONENT_PATTERN = re.compile(r"(PCA?|UMAP|T[-_.]?SNE|DIM|FACTOR)[-_. ]?\d\d?", re.IGNORECASE)
_MAX_INSPECTED_SAMPLE_COUNT = 100


def find_sample_annotations(names: Sequence[str], values: np.ndarray) -> list[int]:
    """Return the indices of the rows of `values` (`names` × samples) that describe the samples.

    Their names denote a property of samples or are prose among identifiers, or their values are fractions among counts.
    """
    indices = range(len(names))
    inner_names = [name[:_MAX_NAME_LENGTH] for name in names[len(names) // 4 : -len(names) // 4 or None]]
    inner_names = inner_names[:: len(inner_names) // _EDGE_NAME_COUNT + 1]
    prose_patterns = [
        pattern
        for pattern in _PROSE_PATTERNS
        if len(inner_names) >= _MIN_STYLE_NAME_COUNT and _is_rare(map(pattern.fullmatch, inner_names))
    ]
    if len(inner_names) >= _MIN_STYLE_NAME_COUNT and all(name.startswith("ENS") for name in inner_names):
        prose_patterns.append(_ABBREVIATION_PATTERN)
    if len(inner_names) >= _MIN_STYLE_NAME_COUNT and sum(map(str.isupper, inner_names)) > 0.9 * len(inner_names):
        prose_patterns.append(_LOWERCASE_PATTERN)
    # Features that are named by descriptions contain words such as "tumor" and "type".
    can_use_words = len(inner_names) < _MIN_DESCRIPTION_COUNT or _is_rare(map(is_sample_attribute, inner_names))

    edge_indices = sorted({*indices[:_EDGE_NAME_COUNT], *indices[-_EDGE_NAME_COUNT:]})
    fractional_indices = _find_fractional_rows(values, edge_indices)

    def is_annotation(index: int) -> bool:
        name = names[index][:_MAX_NAME_LENGTH]
        is_prose = any(pattern.fullmatch(name) for pattern in prose_patterns) and not _has_stray_characters(name)
        is_attribute = can_use_words and (is_sample_attribute(name) or bool(_COMPONENT_PATTERN.fullmatch(name)))
        return (is_prose or is_attribute or index in fractional_indices) and not (
            is_gene_name(name) or is_date(name) or NON_GENE_PATTERN.fullmatch(name)
        )

    return list(filter(is_annotation, edge_indices))


def _find_fractional_rows(values: np.ndarray, indices: list[int]) -> set[int]:
    """Return those `indices` whose rows are mostly fractions, if they are rare and all other values are integers."""
    inspected = values[indices, :_MAX_INSPECTED_SAMPLE_COUNT]
    fraction_counts = (inspected > np.floor(inspected)).sum(axis=1)
    is_fractional = fraction_counts > max(inspected.shape[1] / 2, 1)
    # Expected counts are fractional in any number of samples, and for genes anywhere in the table.
    if fraction_counts[~is_fractional].any() or is_fractional[len(indices) // 8 : -len(indices) // 8].any():
        return set()
    return set(np.array(indices)[is_fractional].tolist()) if len(indices) >= 3 * _MIN_STYLE_NAME_COUNT else set()


def _has_stray_characters(name: str) -> bool:
    """Return whether `name` has a control character or an emoji, which make it a corrupted name rather than prose."""
    return not name.isprintable() or any(unicodedata.east_asian_width(character) == "W" for character in name)


def _is_rare(matches: Iterable[object]) -> bool:
    is_match = list(map(bool, matches))
    return sum(is_match) < _MAX_STYLE_FRACTION * len(is_match)
