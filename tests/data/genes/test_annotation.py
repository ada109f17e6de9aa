import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

from oncolatent import read
from oncolatent.data.genes.annotation import deduplicate_genes


def test_gene_table_adds_identifiers(tmp_path):
    (tmp_path / "matrix.csv").write_text("gene,a\nACTB,100\nC1orf1,4\nOTHER,1\n")
    table = pd.DataFrame({"symbol": ["NEW", "ACTB"], "prev_symbol": ["X|C1orf1", ""], "entrez_id": [5, 60]})
    var = read(tmp_path / "matrix.csv", gene_table=table).var
    assert (var["symbol"].tolist(), var["entrez"].tolist()) == (["ACTB", "NEW", ""], ["60", "5", ""])


def test_duplicate_genes_of_sparse_matrix_are_summed(tmp_path):
    with pytest.warns(UserWarning):
        data = AnnData(sparse.csr_matrix([[1, 50, 0, 2], [0, 6, 3, 1]]), var=pd.DataFrame(index=["A", "B", "A", "A"]))
    data.write_h5ad(tmp_path / "cells.h5ad")
    assert read(tmp_path / "cells.h5ad").X.toarray().tolist() == [[3, 50], [4, 6]]


@pytest.mark.parametrize("convert_matrix", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("units", "transform"),
    [("counts", lambda x: x), ("log2-counts", lambda x: np.log2(x + 1)), ("ln-counts", np.log1p)],
)
def test_repeated_genes_are_summed_on_the_linear_scale_and_copies_count_once(units, transform, convert_matrix):
    values = transform(np.array([[200, 5, 100, 200, 9, 9], [1, 6, 0, 1, 3, 3]], dtype=float))
    with pytest.warns(UserWarning):
        data = AnnData(convert_matrix(values), var=pd.DataFrame(index=list("ABAACC")), uns={"units": units})
    merged = deduplicate_genes(data).to_df()
    assert merged.columns.tolist() == ["A", "B", "C"]
    np.testing.assert_allclose(merged, transform(np.array([[300, 5, 9], [1, 6, 3]])), rtol=1e-6)
    np.testing.assert_array_equal(sparse.csr_matrix(data.X).toarray(), values)


@pytest.mark.parametrize(("units", "expected"), [("copy-number", 3), ("relative", 3), ("log2-intensity", 4)])
def test_repeated_genes_that_are_not_abundances_are_not_summed(units, expected):
    with pytest.warns(UserWarning):
        data = AnnData(np.array([[2, 4, np.nan]]), var=pd.DataFrame(index=list("AAA")), uns={"units": units})
    assert deduplicate_genes(data).X.tolist() == [[expected]]


@pytest.mark.parametrize(
    "template",
    [
        "MSTRG.{number}|{symbol}",
        "MSTRG.{number}|{id}",
        "OLD{number} ({id})",
        "OLD{number}_{id}.4",
        "{id}:OLD{number}",
        "gene:{id}",
    ],
)
def test_compound_identifiers_match_the_gene_table(tmp_path, template):
    table = pd.DataFrame({"symbol": ["ACTB", "TP53"], "ensembl": ["ENSG00000075624", "ENSG00000141510"]})
    names = [template.format(number=index, symbol=row.symbol, id=row.ensembl) for index, row in table.iterrows()]
    (tmp_path / "matrix.tsv").write_text(f"gene\ta\n{names[1]}\t100\n{names[0]}\t4\n")
    assert read(tmp_path / "matrix.tsv", gene_table=table).var["symbol"].tolist() == ["TP53", "ACTB"]
