"""Matching of a model's genes to the columns of an input matrix, across identifier types."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from oncolatent.data.genes.identifiers import (
    IDENTIFIER_TYPES,
    NON_GENE_PATTERN,
    infer_species,
    normalize_symbol,
    parse_identifier_column,
    parse_identifiers,
)
from oncolatent.errors import InputError, format_names

_IDENTIFIER_COLUMN_PATTERN = re.compile(r"symbol|ensembl|entrez|alias|synonym|(gene|feature)_?(id|name)", re.IGNORECASE)
_SYNONYM_COLUMN_PATTERN = re.compile(r"prev|alias|synonym", re.IGNORECASE)
_SYNONYM_SEPARATOR = re.compile(r"\s*[|,;]\s*")
_NOT_FOUND, _AMBIGUOUS = -1, -2

type _Lookup = dict[str, int]
"""Maps an identifier to a gene index, or to _AMBIGUOUS."""
type _InputColumns = tuple[tuple[str, tuple[str, ...]], ...]
"""The input's identifier columns as hashable (column name, identifiers) pairs. The first is its gene names."""


@dataclass(frozen=True)
class GeneMatch:
    """The location of a model's genes in an input matrix."""

    column_indices: np.ndarray
    """For each model gene, its column in the input, or -1 if it is absent."""
    duplicate_columns: list[tuple[int, int]]
    """A (gene index, column index) pair for each additional input column of a gene."""
    species: str | None
    """The species of the input's genes, if it can be inferred."""
    is_identity: bool = False
    """Whether the input has exactly the model's gene names, in the same order."""


def get_identifier_columns(var: pd.DataFrame) -> dict[str, list[str]]:
    """Return the columns of `var` that contain gene identifiers, as strings with "" for missing values."""
    return {
        str(name): var[name].astype(object).convert_dtypes().astype("string").fillna("").tolist()
        for name in var.columns
        if _IDENTIFIER_COLUMN_PATTERN.search(str(name))
    }


class GeneIndex:
    """An ordered list of genes that can be looked up by any of their identifiers.

    `identifiers` has one entry per gene in each column. An entry of a synonym column (previous symbols or aliases)
    may list several symbols.
    """

    def __init__(self, names: Sequence[str], identifiers: Mapping[str, Sequence[str]]) -> None:
        self.name_tuple = tuple(names)
        self.names = pd.Index(names, dtype=object)
        self.identifiers = {column_name: list(column) for column_name, column in identifiers.items()}
        # A service receives the same few gene lists repeatedly.
        self._match_cached = lru_cache(maxsize=8)(self._match_columns)

    @classmethod
    def from_table(cls, var: pd.DataFrame) -> "GeneIndex":
        """Build the index from the index and the identifier columns of `var`."""
        return cls([str(name) for name in var.index], get_identifier_columns(var))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The identifier columns, indexed by gene name."""
        return pd.DataFrame(self.identifiers, index=self.names)

    @cached_property
    def species(self) -> str | None:
        return infer_species(self.names.tolist())

    def match(self, var: pd.DataFrame) -> GeneMatch:
        """Locate these genes among the rows of `var`, using its index and identifier columns."""
        if var.index.equals(self.names):
            return self._identity_match
        columns = tuple(
            (column_name, tuple(column))
            for column_name, column in get_identifier_columns(var).items()
            if not _SYNONYM_COLUMN_PATTERN.search(column_name)
        )
        return self._match_cached((("", tuple(map(str, var.index.tolist()))), *columns))

    def match_names(self, names: tuple[str, ...]) -> GeneMatch:
        """Locate these genes in `names`."""
        if names is self.name_tuple or names == self.name_tuple:
            return self._identity_match
        return self._match_cached((("", names),))

    def find_indices(self, names: Sequence[str]) -> np.ndarray:
        """Return the index of each of a few genes, given by any identifier, or raise InputError if one is unknown."""
        keys_by_type = parse_identifiers(names, integers_are_entrez=True)
        passes = [(self._name_lookup, names)]
        for lookups in reversed(self._identifier_lookups):
            passes += [(lookups[identifier_type], keys) for identifier_type, keys in keys_by_type.items()]
        passes += [(lookup, keys_by_type["symbol"]) for lookup in self._synonym_lookups]

        candidates = np.array([[lookup.get(key, _NOT_FOUND) for key in keys] for lookup, keys in passes], dtype=int)
        first_successful_pass = (candidates >= 0).argmax(0)
        gene_indices: np.ndarray = candidates[first_successful_pass, np.arange(len(names))]
        if (unknown := np.flatnonzero(gene_indices < 0)).size:
            unknown_names = format_names(names[index] for index in unknown.tolist())
            raise InputError(f"These genes are not among the model's genes: {unknown_names}.")
        return gene_indices

    def _match_columns(self, input_columns: _InputColumns) -> GeneMatch:
        """Assign input columns to genes in passes. A gene that one pass has matched is final."""
        input_names = input_columns[0][1]
        column_indices = np.full(len(self), _NOT_FOUND)
        duplicate_columns = []
        is_consumed = np.array([bool(NON_GENE_PATTERN.fullmatch(name)) for name in input_names])
        for lookup, input_keys in self._iter_matching_passes(input_columns):
            is_final = column_indices >= 0
            for column_index in np.flatnonzero(~is_consumed).tolist():
                gene_index = lookup.get(input_keys[column_index], _NOT_FOUND)
                if gene_index < 0 or is_final[gene_index]:
                    continue
                if column_indices[gene_index] < 0:
                    column_indices[gene_index] = column_index
                else:
                    duplicate_columns.append((gene_index, column_index))
                is_consumed[column_index] = True
            if (column_indices >= 0).all():
                break
        return GeneMatch(column_indices, duplicate_columns, infer_species(input_names))

    def _iter_matching_passes(self, input_columns: _InputColumns) -> Iterator[tuple[_Lookup, Sequence[str]]]:
        """Yield pairs of a lookup of the model's genes and the input's keys for it, the most reliable first."""
        input_names = input_columns[0][1]
        if self._name_lookup.keys() <= set(input_names):
            yield self._name_lookup, input_names
        parsed_columns = [parse_identifier_column(column_name, column) for column_name, column in input_columns]
        for identifier_type in IDENTIFIER_TYPES:
            passes = [
                (lookups[identifier_type], input_keys[identifier_type])
                for lookups in self._identifier_lookups
                for input_keys in parsed_columns
            ]
            # A symbol can denote different genes in different annotation releases, so the largest overlap goes first.
            overlaps = [len(lookup.keys() & keys) for lookup, keys in passes]
            yield from (passes[index] for index in np.argsort(overlaps, kind="stable")[::-1] if overlaps[index])
        yield self._name_lookup, input_names
        yield from ((lookup, input_keys["symbol"]) for lookup in self._synonym_lookups for input_keys in parsed_columns)

    @cached_property
    def _identity_match(self) -> GeneMatch:
        return GeneMatch(np.arange(len(self)), [], None, is_identity=True)

    @cached_property
    def _name_lookup(self) -> _Lookup:
        """The lookup by exact gene name."""
        return _build_lookup([[name] for name in self.name_tuple])

    @cached_property
    def _identifier_lookups(self) -> list[dict[str, _Lookup]]:
        """One lookup per identifier type, for each column other than synonyms and, last, for the gene names."""
        columns = {name: ids for name, ids in self.identifiers.items() if not _SYNONYM_COLUMN_PATTERN.search(name)}
        columns[""] = self.names.tolist()
        return [
            {
                identifier_type: _build_lookup([[key] for key in keys])
                for identifier_type, keys in parse_identifier_column(column_name, column).items()
            }
            for column_name, column in columns.items()
        ]

    @cached_property
    def _synonym_lookups(self) -> list[_Lookup]:
        """The lookups by previous symbol, then those by alias."""
        column_names = sorted(
            filter(_SYNONYM_COLUMN_PATTERN.search, self.identifiers), key=lambda name: "prev" not in name.lower()
        )
        return [
            _build_lookup([_parse_synonyms(entry) for entry in self.identifiers[column_name]])
            for column_name in column_names
        ]


def _parse_synonyms(entry: str) -> list[str]:
    return [normalize_symbol(symbol) for symbol in _SYNONYM_SEPARATOR.split(entry)]


def _build_lookup(keys_by_gene: list[list[str]]) -> _Lookup:
    lookup: _Lookup = {}
    for gene_index, keys in enumerate(keys_by_gene):
        for key in filter(None, keys):
            # A key that two genes share identifies neither.
            lookup[key] = gene_index if lookup.get(key, gene_index) == gene_index else _AMBIGUOUS
    return lookup
