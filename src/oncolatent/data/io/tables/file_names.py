"""What the names of files state: their samples, and the units of the tables of data portals and pipelines."""

import re
from pathlib import Path

import numpy as np
from anndata import AnnData

from oncolatent.data.io.compression import COMPRESSION_SUFFIX_PATTERN
from oncolatent.data.io.tables.quantities import split_quantity
from oncolatent.data.units import MAX_LOG2_VALUE
from oncolatent.errors import InputError

_SUFFIX_PATTERN = re.compile(
    r"(?:\.rna_seq\.augmented_star_gene_counts|[._-]?ReadsPerGene\.out|\.(?:rsem|genes|isoforms|head)"
    r"|\.(?:normalized_)?results|[._-](?:htseq|(?:(?:raw|read|gene|feature)[._-]?)?counts?|[fr]pkm(?:-uq)?|tpm|quant"
    r"|abundance|gene_abund(?:ance)?|fpkm_tracking)|\.(?:txt|tsv|csv|tab|sf|xlsx?|parquet))$",
    re.IGNORECASE,
)
# The names that tools give to the file in each sample's directory.
_GENERIC_STEM_PATTERN = re.compile(r"|quant|abundance|genes|isoforms|gene_abund(ance)?", re.IGNORECASE)
_ALIGNMENT_PATH_PATTERN = re.compile(
    r"(?:.*[/\\])?(.+?)(?:[._]?Aligned.*|(?:[._](?:sorted|markdup))*)\.(?:bam|sam|cram)"
)
_ALIGNMENT_SUFFIXES = (".bam", ".sam", ".cram")
# Only file names that tools and portals generate. A user's name such as "counts_to_tpm.tsv" is not evidence.
_FILE_NAME_PATTERNS_BY_UNITS = {
    "tpm": re.compile(r"merged\.gene_tpm|star_tpm|data_mrna_seq_tpm|_gene_tpm"),
    "fpkm": re.compile(r"\.fpkm(-uq)?\.txt|(star|htseq)_fpkm|data_mrna_seq_[fr]pkm"),
    "counts": re.compile(r"merged\.gene_counts|(star|htseq)[._]counts|data_(mrna_seq_v2_rsem|rna_seq_v2_expression)"),
}
# Only TCGA's RSEM tables (Firehose, PanCanAtlas, Xena) list this gene, which has no symbol.
_TCGA_RSEM_MARKER_GENE = ["?|100130426", "100130426"]
_INSPECTED_SAMPLE_COUNT = 100


def get_file_stem(path: Path) -> str:
    """Return the name of `path` without the suffixes of its compression, format, tool and units."""
    stem = COMPRESSION_SUFFIX_PATTERN.sub("", path.name)
    while match := _SUFFIX_PATTERN.search(stem):
        stem = stem[: match.start()]
    return stem


def get_file_quantity(path: Path) -> str:
    """Return the quantity that the suffixes of `path` name, as in "S1.fpkm.txt"."""
    words = re.split(r"[\W_]+", path.name[len(get_file_stem(path)) :])
    return next(filter(None, (split_quantity(word)[1] for word in words)), "")


def derive_sample_name(path: Path) -> str:
    """Return the stem of `path` or, if a tool gives that to every sample's file, the name of its directory."""
    stem = get_file_stem(path)
    return path.absolute().parent.resolve().name if _GENERIC_STEM_PATTERN.fullmatch(stem) else stem


def strip_alignment_paths(columns: list[str]) -> list[str]:
    """Replace featureCounts' alignment paths with their file stems, or else their directory names, if unique."""
    if not all(name.endswith(_ALIGNMENT_SUFFIXES) for name in columns):
        return columns
    stems = [match[1] if (match := _ALIGNMENT_PATH_PATTERN.fullmatch(name)) else "" for name in columns]
    directory_names = [Path(name.replace("\\", "/")).parent.name for name in columns]
    return next((names for names in (stems, directory_names) if len(set(names)) == len(names) and all(names)), columns)


def apply_portal_conventions(data: AnnData, path: Path) -> str | None:
    """Return the units of a table from a known portal or pipeline, or None. Clip TCGA's RSEM values in place."""
    file_name = path.name.lower()
    if re.search(r"data_\w*z_?scores", file_name):
        raise InputError(
            "The file contains cBioPortal z-scores. Use the file of the same study without 'zscores' in its name."
        )
    family = next((name for name, pattern in _FILE_NAME_PATTERNS_BY_UNITS.items() if pattern.search(file_name)), None)
    is_tcga_rsem = data.var_names.isin(_TCGA_RSEM_MARKER_GENE).any()
    if not (family or is_tcga_rsem) or np.isnan(data.X).all():
        return None
    is_log2 = np.nanmax(data.X) <= MAX_LOG2_VALUE and (data.X[:_INSPECTED_SAMPLE_COUNT] % 1 > 0).any()
    if not family:
        inspected = data.X[:_INSPECTED_SAMPLE_COUNT].astype(float)
        totals = np.nansum(np.exp2(inspected) - 1 if is_log2 else inspected, axis=1)
        # Totals of a million could be TPM or CPM.
        if np.allclose(totals, 1e6, rtol=0.02):
            return None
        # PanCanAtlas's batch correction made some unexpressed genes slightly negative.
        if np.nanmin(data.X) >= -1:
            np.maximum(data.X, 0, out=data.X)
        family = "counts"
    return f"log2-{family}" if is_log2 else family
