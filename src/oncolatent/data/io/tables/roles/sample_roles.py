"""Detection of the entries along a table's sample axis that describe the genes, such as coordinates and p-values."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from oncolatent.data.io.tables.orientation import is_sample_name
from oncolatent.data.io.tables.roles.column_evidence import (
    MAX_INSPECTED_GENE_COUNT,
    MAX_REFERENCE_COUNT,
    MIN_CORRELATED_GENE_COUNT,
    MIN_GENE_COUNT,
    ColumnEvidence,
)
from oncolatent.data.io.tables.vocabulary import can_be_sample_name, is_gene_attribute, split_words
from oncolatent.errors import InputError

_AGGREGATES: dict[str, Callable[..., Any]] = {
    "sum|sums|total|totals": np.sum,
    "mean|means|avg|ave|average": np.mean,
    "median": np.median,
    "min|minimum": np.min,
    "max|maximum": np.max,
    "sd|std": partial(np.std, ddof=1),
    "var": partial(np.var, ddof=1),
}
_AGGREGATES_BY_WORD = {word: function for words, function in _AGGREGATES.items() for word in words.split("|")}
_UNSTRUCTURED_WORDS = {
    "length",
    "len",
    "size",
    "width",
    "bp",
    "kb",
    "gc",
    "se",
    "sem",
    "cv",
    "fc",
    "ratio",
    "stat",
    "statistic",
    "score",
}
# Words of annotations that also occur in the names of samples, so the values decide.
_AMBIGUOUS_WORDS = {
    *_AGGREGATES_BY_WORD,
    *_UNSTRUCTURED_WORDS,
    *("start", "begin", "end", "stop", "pos", "position", "tss", "from", "to", "reference", "cluster", "module"),
    *("index", "idx", "row", "rank", "no", "number", "order", "id", "x", "batch", "cohort", "status", "grand"),
}
# edgeR's and limma's test statistics, which count only beside a p-value or a fold change.
_TEST_STATISTIC_NAMES = {"t", "b", "f", "lr", "z", "p", "q", "log cpm", "logcpm"}

# Annotations are joined before or after the samples.
_EDGE_COLUMN_COUNT = 30


def find_gene_annotations(names: Sequence[str], values: np.ndarray, has_statistics: bool = False) -> list[int]:
    """Return the indices of the columns of `values` (genes × `names`) that are not samples.

    A name such as "padj" suffices, and one such as "Start" or "Sum" needs values that confirm it. `has_statistics`
    is whether the table has a column of p-values or fold changes.

    Raises InputError for a column whose name gives no evidence and whose values cannot be expression.
    """
    words = {index: split_words(name) for index, name in enumerate(names) if not is_sample_name(name)}
    annotations = [index for index in words if is_gene_attribute(names[index])]
    test_statistics = _TEST_STATISTIC_NAMES if has_statistics else set()
    for index in annotations:
        del words[index]
    ambiguous = [
        index
        for index, text in words.items()
        if text in test_statistics or not _AMBIGUOUS_WORDS.isdisjoint(text.split())
    ]
    sample_indices = np.delete(np.arange(len(names)), annotations + ambiguous)
    inspected = values[:: len(values) // MAX_INSPECTED_GENE_COUNT + 1]
    # Names that differ only in their numbers, such as Tumor_1 and Tumor_2, are a series of samples.
    series_sizes = Counter(re.sub(r"\d+", "0", text) for text in words.values())

    def is_in_series(index: int) -> bool:
        return series_sizes[re.sub(r"\d+", "0", words[index])] > 1

    def build_column(index: int) -> ColumnEvidence:
        others = sample_indices[sample_indices != index]
        references = inspected[:, others[:: len(others) // MAX_REFERENCE_COUNT + 1]]
        return ColumnEvidence(inspected[:, index], references)

    annotations = [
        index
        for index in annotations
        if not (can_be_sample_name(names[index]) and build_column(index).is_like_samples())
    ]
    for index in ambiguous:
        name_words = set(words[index].split())
        is_whole_name = is_annotation_phrase(names[index]) or words[index] in test_statistics
        is_at_edge = min(index, len(names) - 1 - index) < _EDGE_COLUMN_COUNT
        if name_words.isdisjoint(_AGGREGATES_BY_WORD) and (is_in_series(index) or not (is_at_edge or is_whole_name)):
            continue
        column = build_column(index)
        if (
            _is_aggregate(name_words, inspected[:, index], inspected, sample_indices, words)
            or column.describe_non_expression()
            or (is_whole_name and (column.is_unlike_samples() or (has_statistics and not len(sample_indices))))
        ):
            annotations.append(index)
        elif is_whole_name and column.is_uncorrelated():
            # Lengths and test statistics have no other signature, whereas coordinates, codes and sums do.
            if name_words.isdisjoint(_UNSTRUCTURED_WORDS) and words[index] not in test_statistics:
                raise _create_conflict_error(names[index], "its name and values resemble an annotation")
            annotations.append(index)

    if len(sample_indices) > 2:
        for index in sorted({*sample_indices[:_EDGE_COLUMN_COUNT], *sample_indices[-_EDGE_COLUMN_COUNT:]}):
            if index in words and not is_in_series(index) and (kind := build_column(index).describe_non_expression()):
                raise _create_conflict_error(names[index], f"its values resemble {kind}")
    return sorted(annotations)


def _create_conflict_error(name: str, evidence: str) -> InputError:
    return InputError(
        f"{name!r} is listed among the samples, but {evidence}. Exclude it with --ignore (ignore=) or, if it is a "
        "sample, give it a name such as 'sample1'."
    )


def is_annotation_phrase(name: str) -> bool:
    """Return whether `name` has only words such as "mean" and "total", which annotations have."""
    return set(split_words(name).split()) <= _AMBIGUOUS_WORDS


def _is_aggregate(
    name_words: set[str], column: np.ndarray, values: np.ndarray, sample_indices: np.ndarray, words: dict[int, str]
) -> bool:
    """Return whether `column` is the aggregate that its name states, of all samples or of those that it names."""
    functions = [_AGGREGATES_BY_WORD[word] for word in name_words if word in _AGGREGATES_BY_WORD]
    if not functions or not len(sample_indices):
        return False
    samples = np.nan_to_num(values[:, sample_indices])
    column = np.nan_to_num(column)
    prefixes = tuple(name_words - _AGGREGATES_BY_WORD.keys())
    is_named = [any(word.startswith(prefixes) for word in words.get(index, "").split()) for index in sample_indices]
    # The aggregate may have been rounded.
    tolerance = 0.51 if (column % 1 == 0).all() else 0.051
    for group in (samples, samples[:, is_named]):
        if group.size and np.allclose(column, functions[0](group, axis=1), rtol=1e-3, atol=tolerance):
            return True
    # A total can include samples that are no longer in the table.
    if functions[0] is np.sum and len(column) >= MIN_GENE_COUNT and len(sample_indices) > 1:
        return is_annotation_phrase(" ".join(name_words)) and bool((column >= samples.sum(1) - tolerance).all())
    # The mean of an unknown group lies between the extremes for every gene, which noise prevents in a real sample.
    is_between = (samples.min(1) - tolerance <= column) & (column <= samples.max(1) + tolerance)
    return functions[0] in (np.mean, np.median) and len(column) >= MIN_CORRELATED_GENE_COUNT and bool(is_between.all())
