"""Joining a label table to samples: a user's table, a GDC sample sheet, Xena phenotypes or TCGA's source sites."""

import logging
import re

import pandas as pd

from oncolatent.data.io.summary import add_note, format_count
from oncolatent.data.io.tables.header import MISSING_VALUE_STRINGS, normalize_column_name
from oncolatent.data.samples.label_keys import JoinKeys, KeyColumn, find_matched_samples, select_key_column
from oncolatent.data.samples.metadata import get_cohorts, get_label_column, get_sample_type_codes
from oncolatent.data.samples.tcga import (
    PATIENT_PREFIX_LENGTH,
    SITE_PREFIX_LENGTH,
    TCGA_CODES,
    get_cohort_key,
    get_cohort_name,
    parse_barcodes,
    parse_status,
)
from oncolatent.errors import InputError, format_names

# For each standard label, the normalized column names that provide it, in order of preference.
_LABEL_COLUMN_NAMES = {
    "cohort": (
        *("cohort", "acronym", "cancertypeabbreviation", "cancertypeacronym", "cancertype", "tumortype", "tumourtype"),
        *("primarydisease", "primarydiseaseortissue", "projectid", "project", "projectprojectid", "studyname"),
    ),
    "status": ("status", "sampletype", "tissuetype", "samplessampletype", "samplestissuetype"),
    "patient": ("patient", "patientid", "caseid", "casessubmitterid", "donorid"),
}
STANDARD_LABELS = tuple(_LABEL_COLUMN_NAMES)
# The GDC writes the last two for a missing value.
_MISSING_LABELS = (*MISSING_VALUE_STRINGS, "'--", "--")

logger = logging.getLogger(__name__)


def standardize_column_names(table: pd.DataFrame, column_noun: str = "column") -> pd.DataFrame:
    """Rename the columns that provide the cohort, status and patient to those names."""
    table = table.loc[:, ~table.columns.duplicated()]
    original_names = {normalize_column_name(str(name)): name for name in reversed(table.columns)}
    for label, candidates in _LABEL_COLUMN_NAMES.items():
        names = [label] if label in table else [original_names[name] for name in candidates if name in original_names]
        if label == "status":
            # The sample types of single-cell data often have nothing to do with tumor or normal.
            names = [name for name in names if name == original_names.get(label) or _is_status_column(table[name])]
        if label == "cohort" and label not in original_names:
            names.sort(key=lambda name: not _has_tcga_cohorts(table[name]))
        if names:
            table = table.rename(columns={names[0]: label})
            if label == "cohort":
                add_note(f"cohorts from {column_noun} {names[0]!r}")
    return table


def _has_tcga_cohorts(column: pd.Series) -> bool:
    """Return whether most values of `column` are TCGA cohorts."""
    counts = column.astype(str).value_counts()
    return bool(counts[[get_cohort_name(label) in TCGA_CODES for label in counts.index]].sum() > len(column) / 2)


def _is_status_column(column: pd.Series) -> bool:
    """Return whether most values of `column` are recognized statuses."""
    counts = column.astype(str).value_counts()
    return bool(counts[[parse_status(label) is not None for label in counts.index]].sum() > len(column) / 2)


def join_labels(obs: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Left-join the string table `table` to `obs`, and log a warning that names the samples left without labels."""
    original_names = {normalize_column_name(name): name for name in table.columns}
    if {"filename", "sampleid"} <= original_names.keys():
        # For a file that was derived from several vials, the GDC repeats each value, separated by commas.
        table = table.apply(lambda column: column.str.split(",").str[0])
        obs = _rename_from_sample_sheet(obs, table[original_names["filename"]], table[original_names["sampleid"]])
    if "tsscode" in original_names:
        key = _build_site_key(obs.index, table[original_names["tsscode"]])
    else:
        table, key = _find_key(obs.index, table)
    joined = _merge_labels(obs, table, key.join_keys)
    _report_unlabeled_samples(joined, key)
    return joined


def _build_site_key(sample_names: pd.Index, site_codes: pd.Series) -> KeyColumn:
    # Spreadsheets drop the leading zero of codes such as 06.
    site_keys = "TCGA-" + site_codes.str.zfill(2).str.upper()
    sample_keys = parse_barcodes(sample_names).str[:SITE_PREFIX_LENGTH]
    key = KeyColumn(str(site_codes.name), site_keys, [(sample_keys, site_keys)])
    if not key.match_count:
        raise InputError(
            "The labels match no sample: a table of tissue source sites requires TCGA barcodes from those sites, "
            f"but the samples start with {format_names(sample_names[:2])}."
        )
    return key


def _find_key(sample_names: pd.Index, table: pd.DataFrame) -> tuple[pd.DataFrame, KeyColumn]:
    """Return `table` with the samples in its rows, and the column that names them."""
    key = select_key_column(sample_names, table)
    header_key = select_key_column(sample_names, pd.DataFrame({"sample": list(table.columns)}, dtype=object))
    header_names = [] if header_key is None else table.columns[header_key.row_indices.dropna().astype(int)].tolist()
    min_header_count = max(key.match_count if key else 0, int(len(sample_names) > 1)) + 1
    if len(header_names) >= min_header_count and table.columns[0] not in header_names:
        transposed = table.iloc[:, 1:].T.set_axis(table.iloc[:, 0].tolist(), axis=1)
        table = transposed.rename_axis("sample").reset_index(allow_duplicates=True).astype(object)
        key = select_key_column(sample_names, table)
    elif header_names and (key is None or (key.name in header_names and not key.has_explicit_header)):
        raise InputError(
            f"The labels have no header: their first row is {format_names(table.columns)}. "
            "Add a row with the column names, such as 'sample' and 'cohort'."
        )
    if key is None:
        contents = (f"{name!r} starts with {format_names(column[:2])}" for name, column in table.iloc[:, :3].items())
        raise InputError(
            f"The labels match no sample: {', '.join(contents) if table.size else 'they are empty'}, and the samples "
            f"start with {format_names(sample_names[:2])}. The column 'sample' must contain the sample names or "
            "barcodes."
        )
    return table, key


def _report_unlabeled_samples(obs: pd.DataFrame, key: KeyColumn) -> None:
    add_note(f"labels joined on column {key.name!r}")
    is_matched = key.row_indices.notna().to_numpy()
    causes = {}
    if not is_matched.all():
        unused_names = key.values[
            (key.values != "") & ~key.values.isin(key.values.iloc[key.row_indices.dropna().astype(int)])
        ]
        hint = f", whose unmatched entries are {format_names(unused_names.unique(), 3)}" if len(unused_names) else ""
        causes[f"no match in the labels' column {key.name!r}{hint}"] = obs.index[~is_matched]
    if "cohort" in obs and (has_no_cohort := is_matched & (get_label_column(obs, "cohort") == "").to_numpy()).any():
        causes["an empty cohort in the labels"] = obs.index[has_no_cohort]
    for cause, names in causes.items():
        logger.warning("No label for %s (%s): %s.", format_count(len(names), "sample"), format_names(names, 10), cause)
    if causes:
        add_note(f"no label for {format_count(sum(map(len, causes.values())), 'sample')}")


def _merge_labels(obs: pd.DataFrame, table: pd.DataFrame, join_keys: JoinKeys) -> pd.DataFrame:
    """Give each sample the labels of its first matching key. Non-empty labels override those in `obs`."""
    table = standardize_column_names(table.mask(table.isin(_MISSING_LABELS), ""), "label column")
    table = table.loc[:, table.columns != ""]
    if "cohort" in table:
        table = table.assign(cohort=get_cohorts(table))

    matched_tables = []
    is_unmatched = pd.Series(True, index=obs.index)
    for sample_keys, table_keys in join_keys:
        is_matched = is_unmatched & find_matched_samples(sample_keys, table_keys)
        matched_keys = sample_keys[is_matched]
        rows = table.set_axis(table_keys.to_numpy())[table_keys.isin(matched_keys).to_numpy()]
        is_patient_key = is_matched.any() and (parse_barcodes(matched_keys).str.len() == PATIENT_PREFIX_LENGTH).all()
        # A patient has one cohort, but may have both a tumor and a normal sample.
        if is_patient_key and (get_sample_type_codes(obs[is_matched]) > 0).any():
            rows = rows.drop(columns="status", errors="ignore")
        matched_tables.append(_merge_duplicate_keys(rows).reindex(matched_keys).set_axis(obs.index[is_matched]))
        is_unmatched &= ~is_matched

    labels = pd.concat([matched for matched in matched_tables if len(matched)]).reindex(obs.index).fillna("")
    joined = obs.copy()
    for name, column in labels.items():
        if column.tolist() != obs.index.tolist() or name in STANDARD_LABELS:
            joined[name] = column.where(column != "", get_label_column(obs, str(name)))
    return joined


def _merge_duplicate_keys(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep each key's first non-empty value per column, or raise InputError if its cohorts or statuses conflict."""
    for name, normalize_value in (("cohort", get_cohort_key), ("status", parse_status)):
        if name in rows and not rows.index.is_unique:
            values = rows[name][rows[name] != ""]
            distinct_counts = values.map(normalize_value).groupby(level=0).nunique()
            if (distinct_counts > 1).any():
                conflicting_keys = format_names(distinct_counts.index[distinct_counts > 1])
                raise InputError(f"The labels give more than one {name} for {conflicting_keys}. Keep one for each.")
    return rows.mask(rows == "").groupby(level=0).first()


def _rename_from_sample_sheet(obs: pd.DataFrame, file_names: pd.Series, barcodes: pd.Series) -> pd.DataFrame:
    """Rename samples from their GDC file names, which are UUIDs, to the barcodes in the sample sheet."""
    if "file" not in obs:
        return obs
    barcodes_by_file = dict(zip(file_names.str.removesuffix(".gz"), barcodes, strict=True))
    names = pd.Series([barcodes_by_file.get(re.sub(r"\.gz$", "", file), name) for name, file in obs["file"].items()])
    # Two aliquots of one vial share a Sample ID, so duplicates get the suffixes -2, -3 and so on.
    occurrence = names.groupby(names).cumcount()
    unique_names = names.where(occurrence == 0, names + "-" + (occurrence + 1).astype(str))
    return obs.set_axis(pd.Index(unique_names, dtype=object))
