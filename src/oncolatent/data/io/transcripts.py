"""Aggregation of the transcript-level output of salmon and kallisto to genes."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.io.tables.parser import read_text_table
from oncolatent.errors import InputError, format_names

_MAX_UNMAPPED_FRACTION = 0.02


def read_tx2gene(path: Path) -> pd.DataFrame:
    """Read the columns transcript, gene and optionally symbol. A header is read as a row that matches nothing."""
    table = read_text_table(path, has_header=False)
    if table.shape[1] < 2:
        raise InputError(f"{path.name} needs two columns: transcript, then gene.")
    return table.iloc[:, :3]


def aggregate_transcripts(data: AnnData, tx2gene: pd.DataFrame) -> AnnData:
    """Sum one sample's transcripts by gene. A gene's length is the abundance-weighted mean of its transcripts'."""
    transcript_ids = _normalize_transcript_ids(data.var_names.to_series())
    # Some tables have the gene in the first column.
    transcript_column = max(
        (0, 1), key=lambda index: transcript_ids.isin(_normalize_transcript_ids(tx2gene.iloc[:, index])).sum()
    )
    tx2gene = tx2gene.set_axis(_normalize_transcript_ids(tx2gene.iloc[:, transcript_column]))
    tx2gene = tx2gene[~tx2gene.index.duplicated()].reindex(transcript_ids)
    gene_ids = tx2gene.iloc[:, 1 - transcript_column].to_numpy()
    values = data.X[0].astype(float)

    is_unmapped = pd.isna(gene_ids)
    if is_unmapped.all() or values[is_unmapped].sum() > _MAX_UNMAPPED_FRACTION * values.sum():
        raise InputError(
            f"The tx2gene table lacks {is_unmapped.sum():,} transcripts "
            f"({format_names(data.var_names[is_unmapped], 3)}); the limit is {_MAX_UNMAPPED_FRACTION:.0%} of the "
            "sample's total. Use the table of the annotation that the samples were quantified with."
        )

    lengths = np.maximum(data.var["length"].to_numpy(), 1) if "length" in data.var else np.full(len(values), np.nan)
    abundances = (values / lengths if data.uns["units"] == "counts" else values) + 1e-12
    transcripts = pd.DataFrame({"value": values, "abundance": abundances, "weighted_length": abundances * lengths})
    totals = transcripts.groupby(gene_ids).sum()
    var = pd.DataFrame({"length": totals["weighted_length"] / totals["abundance"]})
    if tx2gene.shape[1] > 2:
        var["symbol"] = tx2gene.iloc[:, 2].groupby(gene_ids).first()
    return AnnData(totals[["value"]].to_numpy(np.float32).T, obs=data.obs, var=var, uns={"units": data.uns["units"]})


def _normalize_transcript_ids(transcript_ids: pd.Series) -> pd.Series:
    """Remove GENCODE's `|`-separated fields and the version suffix."""
    first_fields = transcript_ids.str.replace(r"\|.*", "", regex=True)
    return first_fields.str.replace(r"^(ENS\w+|[NX][MR]_\d+)\.\d+", r"\1", regex=True)
