import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import oncolatent
from oncolatent import InputError
from oncolatent.analysis.cells.markers import find_trend_markers
from oncolatent.data.io.write import write_h5ad
from oncolatent.reports.cells import write_report


def normalize_counts(cells):
    totals = cells.X.sum(1, keepdims=True)
    return pd.DataFrame(np.log2(1 + cells.X / totals * np.median(totals)), cells.obs_names, cells.var_names)


def test_only_root_population_has_pseudotime(vae, cells):
    result = oncolatent.analyze_cells(vae, cells, root="population=P3")
    assert result.agreement.loc["population", "ari"] > 0.95
    assert (result.cells["pseudotime"].notna() == (cells.obs["population"] == "P3")).mean() > 0.98
    assert result.composition.groupby("cluster")["share_of_cluster"].max().min() > 0.95
    assert (result.cells["total_counts"] == cells.X.sum(1)).all()


def test_marker_statistics_match_scipy(vae, cells):
    result = oncolatent.analyze_cells(vae, cells)
    values = normalize_counts(cells)
    values = values.loc[:, values.std() > 0]
    is_member = result.cells["cluster"] == 2
    p_values = pd.Series(stats.ttest_ind(values[is_member], values[~is_member], equal_var=False).pvalue, values.columns)
    cluster_markers = result.cluster_markers.query("cluster == 2")
    assert set(cluster_markers.index) == set(p_values.index[p_values * len(p_values) < 0.05])
    np.testing.assert_allclose(cluster_markers["p_value"], p_values[cluster_markers.index], rtol=1e-3)

    positions = values.iloc[:, :40].sum(axis=1)
    trend_markers = find_trend_markers(values.to_numpy(), values.columns, positions.to_numpy())
    expected = values.apply(lambda gene: pd.Series(stats.spearmanr(gene, positions))).T
    assert 0 < len(trend_markers) == (expected[1] * len(expected) < 0.05).sum()
    np.testing.assert_allclose(trend_markers[["spearman", "p_value"]], expected.loc[trend_markers.index], rtol=1e-6)


def test_sparse_input_stays_sparse_and_matches_dense_results(vae, cells):
    signatures = {"some": cells.var_names[:30]}
    expected = oncolatent.analyze_cells(vae, cells, signatures=signatures)
    cells.X = sparse.csr_matrix(cells.X)
    result = oncolatent.analyze_cells(vae, cells, signatures=signatures)
    assert sparse.issparse(result.data.X)
    for name in ("cells", "cluster_markers", "signature_scores"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name), atol=1e-4, rtol=1e-3)


def test_signature_scores_its_population_highest_and_selects_root(vae, cells):
    values = normalize_counts(cells)
    is_member = cells.obs["population"] == "P2"
    marker_genes = (values[is_member].mean() - values[~is_member].mean()).nlargest(20).index
    result = oncolatent.analyze_cells(vae, cells, signatures={"p2": marker_genes, "absent": ["TP53"]}, root="p2")
    assert result.signature_scores["p2"][is_member].min() > result.signature_scores["p2"][~is_member].max()
    assert result.signature_summary["found"].to_dict() == {"p2": 20, "absent": 0}
    assert result.signature_summary.loc["p2", "embedding"] > 0.5
    assert result.cells["pseudotime"][is_member].notna().mean() > 0.95


def test_copy_numbers_give_clone_profiles_tree_and_composition(clones, tmp_path):
    model = oncolatent.train_vae(clones)
    result = oncolatent.analyze_cells(model, clones)
    assert result.trajectory.parents == {2: 0, 1: 2, 3: 2}
    assert result.trajectory.shape == "branching"
    assert oncolatent.analyze_cells(model, clones, root=1).trajectory.shape == "chain"
    assert result.clones.chromosomes.unique().tolist() == ["2", "10", "X"]
    assert result.clones.profiles.loc[:, "X:1-500"].tolist() == [1, 2, 2]
    assert result.composition.loc["day"].query("value == '30'")["share_of_value"].tolist() == [0.6, 0.4, 0]
    write_report(model, result, tmp_path / "out")
    assert (tmp_path / "out/figures/copy_number.svg").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"root": 9}, "not a cluster"),
        ({"rule": "leiden"}, "Unknown clustering rule"),
        ({"signatures": {"a": ["TP53", "ACTB"]}}, "No signature"),
    ],
)
def test_invalid_options_are_rejected(vae, cells, options, message):
    with pytest.raises(InputError, match=message):
        oncolatent.analyze_cells(vae, cells, **options)


def test_cli_output_loads_in_scanpy_and_selects_clusters_for_retraining(model_directories, cells, run_cli, tmp_path):
    import scanpy

    html_injection = "</script><img src=x onerror=alert(1)>'"
    cells.obs["cluster"] = np.where(np.arange(cells.n_obs) % 2, html_injection, "=1+1")
    data_path, output_directory = tmp_path / "cells.h5ad", tmp_path / "out"
    write_h5ad(cells, data_path)
    output_options = ("--out", output_directory)
    process = run_cli(
        "analyze", "cells", model_directories / "vae", data_path, *output_options, "--subset", "population!=P4"
    )
    assert "form 3 clusters" in process.stdout, process.stderr

    saved = scanpy.io.read_h5ad(output_directory / "cells.h5ad")
    assert scanpy.get.obs_df(saved, obsm_keys=[("X_oncolatent", 2)]).notna().all(axis=None)
    assert set(saved.obs["given_cluster"]) == {html_injection, "=1+1"}
    assert scanpy.get.aggregate(saved, "cluster", "mean").obs_names.tolist() == ["1", "2", "3"]
    html = (output_directory / "report.html").read_text()
    assert "<img src=x" not in html
    assert html.count("</script>") == 1
    assert "http" not in re.sub(r"http-equiv|base64,[^\"]+", "", html)
    scene = json.loads(unescape(re.search("data-scene='([^']*)'", html)[1]))
    assert len(scene["points"]) == saved.n_obs
    assert "\t'=1+1" in (output_directory / "composition.tsv").read_text()

    subset_options = ("--labels", output_directory / "cells.tsv", "--subset", "cluster=1,2")
    process = run_cli("train", "vae", data_path, *subset_options, "--steps", 5, "--out", tmp_path / "vae")
    expected_count = saved.obs["cluster"].isin(["1", "2"]).sum()
    assert oncolatent.load(tmp_path / "vae").metadata.sample_count == expected_count, process.stderr
    process = run_cli("analyze", "cells", tmp_path / "vae", data_path, *subset_options, *output_options)
    assert process.returncode == 2 and "would be overwritten" in process.stderr
