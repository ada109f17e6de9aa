"""Detection of a table's orientation: whether its rows or its columns are the genes."""

import re
from collections.abc import Sequence
from enum import IntEnum

from oncolatent.data.genes.identifiers import is_entrez_list
from oncolatent.errors import InputError, format_names

_GENE_NAME_PATTERN = re.compile(
    r"(.+\W|.+_)?ENS[A-Z]*[GT]R?\d{9,}.*|.+\|\d+|\S+ \(\d+\)|MSTRG\.\d+.*|(CHR)?(\d\d?|[XY])[:_]\d+[-_]\d+"
    r"|(SIM)?(GENE|BIN)[-_ ]?\d+"
    # Large gene families: any long list of human or mouse symbols contains several of their members.
    r"|(RP[LS]|MRP[LS]|ZNF|ZFP|TMEM|CCDC|KRT|LINC|LOC|MIR|KIAA|RAB|USP|TRIM|WDR|DDX|EIF|CDK|CXCL|MMP|GPR|RNF)\d+[A-Z]?\d?"
    r"|(SLC|COL|CYP|FAM|ATP)\d+[A-Z]\d*|C(\d+|X)ORF\d+|(ABC|PSM|NDUF|HSP|DNAJ|ITG)[A-Z]\d+|(HLA|MT)[-.][A-Z]+\d?"
    r"|A1BG|A1CF|A2M|AAAS|ACTB|GAPDH|B2M|TP53|EGFR|KRAS|MYC|PTEN|VIM|BRCA[12]|ERBB2|MKI67|PTPRC|EPCAM|MALAT1"
)
# Simulated genes have such names, but so do groups of samples and the wells of a plate.
_NUMBERED_GENE_PATTERN = re.compile(r"G[-_ ]?\d+")
_SAMPLE_NAME_PATTERN = re.compile(
    r"(TCGA|TARGET|GTEX)[-.].+|(.*[-_:])?[ACGT]{12,}([-._].*)?|(GSM|SRR|ERR|SRX)\d+.*|.+\.(BAM|SAM|CRAM)|ACH-\d{6}"
    r"|(SIM)?(SAMPLE|CELL|PATIENT|S)[-_ .]?\d+"
)
_IDENTIFIER_PATTERN = re.compile(r"[1-9]\d*|[A-Z][A-Z\d.-]+|[A-Z][a-z]+\d[a-z\d]*")
_MAX_INSPECTED_NAMES = 5_000
_MAX_NAME_LENGTH = 200
_MIN_GENE_FRACTION = 0.02
# Samples are named after mutated genes, or numbered, but not this many of them.
_MIN_CERTAIN_GENE_COUNT = 5
_MIN_ENTREZ_LIST_LENGTH = 1_000
_MIN_LONG_AXIS_LENGTH = 100


class NameType(IntEnum):
    """What the names along one axis denote, ordered by the evidence that they are genes."""

    SAMPLES = -1
    UNKNOWN = 0
    GENES = 1


class _Evidence(IntEnum):
    """The strength of the evidence that the names along one axis are genes."""

    SAMPLE_NAMES = -1
    NONE = 0
    NUMBERED_GENES = 1
    FEW_GENES = 2
    MANY_GENES = 3


def is_gene_name(name: str) -> bool:
    """Return whether `name` is a gene's accession, a bin, or the symbol of a well-known gene or gene family."""
    return bool(_GENE_NAME_PATTERN.fullmatch(name[:_MAX_NAME_LENGTH].upper()))


def is_sample_name(name: str) -> bool:
    """Return whether `name` is a barcode, a sample's accession, an alignment file, or a name such as "S1"."""
    return bool(_SAMPLE_NAME_PATTERN.fullmatch(name[:_MAX_NAME_LENGTH].upper()))


def classify_names(names: Sequence[str]) -> NameType:
    """Return SAMPLES if over half of `names` match a sample pattern, else GENES if 2% match a gene pattern."""
    return NameType(min(_score_names(names), NameType.GENES))


def has_genes_in_rows(row_names: Sequence[str], column_names: Sequence[str], header_type: NameType) -> bool:
    """Return whether the rows are genes, or raise InputError if the evidence is absent or conflicts.

    `header_type` is what the header of the row names says that they are.
    """
    if header_type == NameType.UNKNOWN:
        decision = _compare_axes(row_names, column_names)
    elif header_type == NameType.GENES:
        decision = _check_header(row_names, column_names)
    else:
        is_header_right = _check_header(column_names, row_names)
        decision = None if is_header_right is None else not is_header_right
    if decision is None:
        hint = ", or name the first column 'gene' or 'sample'" if header_type == NameType.UNKNOWN else ""
        raise InputError(
            f"Cannot determine whether the genes are the rows ({format_names(row_names[:3])}) or the columns "
            f"({format_names(column_names[:3])}). Pass --genes-in (genes_in=) with 'rows' or 'columns'{hint}."
        )
    return decision


def _inspect_names(names: Sequence[str]) -> list[str]:
    return [str(name) for name in names[:: len(names) // _MAX_INSPECTED_NAMES + 1]]


def _score_names(names: Sequence[str]) -> _Evidence:
    inspected = _inspect_names(names)
    if sum(map(is_sample_name, inspected)) > len(inspected) / 2:
        return _Evidence.SAMPLE_NAMES
    min_count = max(_MIN_GENE_FRACTION * len(inspected), 1)
    if (gene_count := sum(map(is_gene_name, inspected))) >= min_count:
        return _Evidence.MANY_GENES if gene_count >= _MIN_CERTAIN_GENE_COUNT else _Evidence.FEW_GENES
    is_numbered = sum(bool(_NUMBERED_GENE_PATTERN.fullmatch(name.upper())) for name in inspected) > len(inspected) / 2
    return _Evidence.NUMBERED_GENES if is_numbered else _Evidence.NONE


def _is_long_entrez_list(names: Sequence[str]) -> bool:
    return len(names) >= _MIN_ENTREZ_LIST_LENGTH and is_entrez_list(names)


def _compare_axes(row_names: Sequence[str], column_names: Sequence[str]) -> bool | None:
    """Return whether the names alone show that the rows are the genes, or None if they are inconclusive."""
    row_evidence, column_evidence = _score_names(row_names), _score_names(column_names)
    is_rows_longer = len(row_names) > len(column_names)
    longer, shorter = (row_names, column_names) if is_rows_longer else (column_names, row_names)
    shorter_evidence = column_evidence if is_rows_longer else row_evidence
    if shorter_evidence < _Evidence.MANY_GENES and _is_long_entrez_list(longer) and not is_entrez_list(shorter):
        # The integers are either genes of samples that are named after mutations, or the cells of a small panel.
        return None if shorter_evidence == _Evidence.FEW_GENES else is_rows_longer
    return None if row_evidence == column_evidence else row_evidence > column_evidence


def _check_header(genes: Sequence[str], samples: Sequence[str]) -> bool | None:
    """Return whether the header is right to call the axes `genes` and `samples`, or None if the evidence conflicts.

    A header is overruled only by names that contradict it: Xena calls its column of genes "sample", and transposing a
    table leaves its top-left field unchanged.
    """
    gene_evidence, sample_evidence = _score_names(genes), _score_names(samples)
    if gene_evidence == _Evidence.SAMPLE_NAMES:
        return sample_evidence == _Evidence.SAMPLE_NAMES
    if sample_evidence <= max(gene_evidence, _Evidence.NUMBERED_GENES):
        return True
    has_more_genes = len(genes) > len(samples)
    inspected = _inspect_names(genes)
    are_identifiers = sum(bool(_IDENTIFIER_PATTERN.fullmatch(name)) for name in inspected) > len(inspected) / 2
    if sample_evidence == _Evidence.FEW_GENES:
        if are_identifiers:
            return True if has_more_genes or is_entrez_list(genes) else None
        return has_more_genes and len(genes) >= _MIN_LONG_AXIS_LENGTH
    has_few_samples = len(samples) < _MIN_LONG_AXIS_LENGTH
    if has_few_samples and _is_long_entrez_list(genes):
        return True
    return None if has_more_genes and (are_identifiers or has_few_samples) else False
