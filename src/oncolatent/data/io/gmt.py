"""Readers for gene lists and for GMT files, in which each line has a set's name, its description and its genes."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from oncolatent.data.io.errors import wrap_read_errors
from oncolatent.data.io.tables.lines import open_lines
from oncolatent.errors import InputError, format_names


def read_gmt(path: str | PathLike[str]) -> dict[str, list[str]]:
    """Return the distinct genes of each set, by set name."""
    gene_sets: dict[str, list[str]] = {}
    with wrap_read_errors(path) as source, open_lines(source) as reader:
        for line_number, line in reader.iter_lines():
            if line.startswith("#"):
                continue
            name, *fields = (field.strip() for field in reader.split(line))
            genes = list(dict.fromkeys(filter(None, fields[1:])))
            if not name or not genes or reader.delimiter == " ":
                raise InputError(f"Line {line_number:,} must have a name, a description and genes, separated by tabs.")
            if gene_sets.setdefault(name, genes) != genes:
                raise InputError(f"Line {line_number:,} redefines {name!r} with different genes. Rename one set.")
        if not gene_sets:
            raise InputError("The file contains no gene sets.")
    return gene_sets


def read_gene_list(path: Path, set_names: Sequence[str] = ()) -> list[str]:
    """Return the genes of the sets `set_names` (default: all) of a GMT file, or the first column of any other file."""
    if ".gmt" not in map(str.lower, path.suffixes):
        if set_names:
            raise InputError(f"Cannot select the sets {format_names(set_names)}, because {path} is not a .gmt file.")
        with wrap_read_errors(path) as source, open_lines(source) as reader:
            return [reader.split(line)[0].strip() for _, line in reader.iter_lines()]
    gene_sets = read_gmt(path)
    if unknown_names := [name for name in set_names if name not in gene_sets]:
        raise InputError(
            f"{path} has no set {format_names(unknown_names)}. Available sets: {format_names(gene_sets, 20)}."
        )
    return [gene for name in set_names or gene_sets for gene in gene_sets[name]]
