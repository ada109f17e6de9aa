import numpy as np
import pandas as pd
import pytest

from oncolatent import InputError
from oncolatent.analysis.transition.analyze import analyze_transition
from oncolatent.analysis.transition.differential_genes import compute_agreement
from oncolatent.data.io.write import write_h5ad
from oncolatent.reports.html import REPORT_SIGNATURE
from oncolatent.reports.transition import check_output_directory, summarize_findings, write_report


def get_tumors(data, cohort):
    return data[(data.obs["cohort"] == cohort) & data.obs_names.str.endswith("01A")].copy()


def format_summary(result):
    return " ".join(summarize_findings(result))


@pytest.fixture(scope="module")
def gmt_path(ufdn, named_bulk, tmp_path_factory):
    """Gene sets of the largest true increases, the largest true decreases, and arbitrary genes."""
    gbm_mean, skcm_mean = (ufdn.preprocess(get_tumors(named_bulk, cohort)).mean(0) for cohort in ("GBM", "SKCM"))
    genes = ufdn.genes.names[np.argsort(gbm_mean - skcm_mean)]
    gene_sets = {"=<b>up</b>": genes[-20:], "down": genes[:20], "any": ufdn.genes.names[::3]}
    path = tmp_path_factory.mktemp("workspace") / "annotation" / "sets.gmt"
    path.parent.mkdir()
    path.write_text("".join("\t".join([name, "", *members]) + "\n" for name, members in gene_sets.items()))
    return path


@pytest.fixture(scope="module")
def skcm_to_gbm(ufdn, named_bulk, gmt_path):
    return analyze_transition(ufdn, named_bulk, "TCGA-SKCM", "gbm", annotation=gmt_path, held_out=True)


def test_fold_changes_agree_with_real_cohort_differences(skcm_to_gbm, held_out):
    assert skcm_to_gbm.expression["0%"].index.equals(get_tumors(held_out, "SKCM").obs_names)
    agreement = compute_agreement(skcm_to_gbm.genes)
    assert (agreement["correlation_with_real"] > 0.8).all() and (agreement["same_direction_in_real"] > 0.95).all()
    assert skcm_to_gbm.genes.query("differential")["median_change"].abs().is_monotonic_decreasing
    # With 14 tumors the elbow gives about one metagene per tumor, and rounding decides whether two share the target.
    assert skcm_to_gbm.metagenes.dominant.loc["real", "likeness_to_end"] > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_target_metagene_dominates_translated_and_real_tumors(ufdn, named_bulk, gmt_path, seed):
    result = analyze_transition(ufdn, named_bulk, "SKCM", "GBM", annotation=gmt_path, held_out=True, rank=4, seed=seed)
    dominant = result.metagenes.dominant["metagene"]
    assert dominant["100%"] == dominant["real"] != dominant["0%"]
    enriched_terms = result.terms.query("adjusted_p_value < 0.01")["name"]
    assert enriched_terms[dominant["100%"]] == "=<b>up</b>" and enriched_terms[dominant["0%"]] == "down"


def test_translation_to_source_cohort_changes_no_gene(ufdn, bulk, tmp_path):
    result = analyze_transition(ufdn, bulk, "SKCM", "SKCM", rank=60)
    np.testing.assert_allclose(result.expression["100%"], result.expression["0%"], atol=1e-5)
    # Rounding breaks the ties at the bounds of the TMM trim, which changes a library size by about 0.1%.
    assert not result.genes["differential"].any() and result.genes["log2_fold_change"].abs().max() < 0.01
    assert "None of the" in format_summary(result) and "seen in training" in format_summary(result)
    write_report(ufdn, result, tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").glob("*.tsv")} == {"genes.tsv", "agreement.tsv"}


def test_three_tumors_suffice_without_target_tumors_or_annotation(ufdn, held_out, tmp_path):
    result = analyze_transition(ufdn, get_tumors(held_out, "SKCM")[:3], "SKCM", "GBM", rank=2)
    assert result.genes["differential"].sum() >= 10 and not result.genes.columns.str.contains("real").any()
    write_report(ufdn, result, tmp_path / "out")
    html = (tmp_path / "out" / "report.html").read_text()
    assert "Provide some with --reference" in html and "oncolatent fetch annotation" in html


def test_unlabeled_data_and_reference_give_same_genes(ufdn, held_out, skcm_to_gbm):
    data = held_out[held_out.obs["cohort"] != "GBM"].copy()
    reference = get_tumors(held_out, "GBM")
    data.obs, reference.obs = data.obs[[]], reference.obs[[]]
    result = analyze_transition(ufdn, data, "SKCM", "GBM", reference=reference)
    pd.testing.assert_frame_equal(result.genes, skcm_to_gbm.genes)
    assert "selected by the model's prediction" in format_summary(result)
    assert result.source_tumors.excluded_count == len(get_tumors(held_out, "LUAD"))


def test_imputed_genes_are_not_tested(ufdn, held_out, skcm_to_gbm):
    missing_from_data, missing_from_reference = skcm_to_gbm.genes.index[:2]
    data, reference = (held_out[:, held_out.var_names != gene] for gene in (missing_from_data, missing_from_reference))
    genes = analyze_transition(ufdn, data, "SKCM", "GBM", reference=reference, rank=2).genes
    assert missing_from_data not in genes.index
    assert genes.index[genes["real_log2_fold_change"].isna()].tolist() == [missing_from_reference]


def test_unusable_tumors_are_excluded_and_named(ufdn, held_out):
    names = [get_tumors(held_out, cohort).obs_names[0] for cohort in ("SKCM", "GBM")]
    held_out.X[held_out.obs_names.isin(names)] = 0
    result = analyze_transition(ufdn, held_out, "SKCM", "GBM", rank=2)
    assert all(
        table.notna().all(axis=None) and not table.index.isin(names).any() for table in result.expression.values()
    )
    assert f"{names[0]!r}, {names[1]!r}" in format_summary(result)


def test_model_without_sample_names_cannot_exclude_training_patients(ufdn, held_out):
    model = ufdn.strip_samples()
    with pytest.raises(InputError, match="--held-out cannot exclude them"):
        analyze_transition(model, held_out, "SKCM", "GBM", held_out=True)
    assert "does not list its training samples" in format_summary(
        analyze_transition(model, held_out, "SKCM", "GBM", rank=2)
    )


def test_invalid_inputs_are_rejected(ufdn, held_out, training_samples):
    melanomas = get_tumors(held_out, "SKCM")
    for data, target, options, message in [
        (held_out, "XYZ", {}, "Unknown cohort 'XYZ'. The model knows"),
        (melanomas[:2], "GBM", {}, r"has 2 usable tumors of cohort 'SKCM' \(minimum 3\)"),
        (training_samples, "GBM", {"held_out": True}, "the model was trained on the others"),
        (held_out, "GBM", {"reference": melanomas}, "reference has 0 usable tumors of cohort 'GBM'"),
        (held_out, "GBM", {"rank": 0}, "from 1 to 200"),
        (melanomas[:4], "GBM", {"rank": 21}, "too high for 20 profiles"),
        (held_out, "GBM", {"annotation": "nowhere"}, "no such file"),
    ]:
        with pytest.raises(InputError, match=message):
            analyze_transition(ufdn, data, "SKCM", target, **options)


def test_cli_replaces_report_and_matches_python_result(
    run_cli, model_directories, held_out, gmt_path, skcm_to_gbm, tmp_path
):
    data_path, output_directory = tmp_path / "data.h5ad", tmp_path / "out"
    write_h5ad(held_out, data_path)
    output_directory.mkdir()
    for previous_file in ("report.html", "terms.tsv"):
        (output_directory / previous_file).write_bytes(REPORT_SIGNATURE)
    arguments = ["analyze", "transition", model_directories / "ufdn", data_path, "--from", "SKCM", "--to", "GBM"]
    process = run_cli(*arguments, "--out", output_directory, "--workspace", gmt_path.parents[1])
    assert process.returncode == 0 and summarize_findings(skcm_to_gbm)[1] in process.stdout
    html = (output_directory / "report.html").read_text()
    assert html.count("<img") == 5 and "&lt;b&gt;up" in html and "<b>" not in html
    assert "'=<b>up</b>" in pd.read_csv(output_directory / "terms.tsv", sep="\t")["name"].tolist()
    assert pd.read_csv(output_directory / "genes.tsv", sep="\t")["gene"].tolist() == skcm_to_gbm.genes.index.tolist()
    check_output_directory(output_directory)
    with pytest.raises(InputError, match="contains other files"):
        check_output_directory(tmp_path)
