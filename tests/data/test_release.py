import pandas as pd

from oncolatent.data.release import assemble_release, attach_covariates, extract_covariates, read_release


def test_covariates_round_trip_through_obs_without_replacing_labels(bulk):
    assert extract_covariates(bulk) is None
    cohorts = bulk.obs["cohort"].tolist()
    covariates = pd.DataFrame({"cohort": "external", "age": "60"}, index=bulk.obs_names, dtype=object)
    attach_covariates(bulk, covariates)
    assert bulk.obs.columns.tolist() == ["cohort", "covariate: cohort", "covariate: age"]
    assert bulk.obs["cohort"].tolist() == cohorts
    assert extract_covariates(bulk[:10], bulk[10:]).equals(covariates)


def test_release_records_gene_axis_and_ignored_names(bulk, tmp_path):
    bulk.to_df().T.assign(total=1).to_csv(tmp_path / "counts.csv")
    sources = {"bulk": str(tmp_path / "counts.csv")}
    matrices = assemble_release(tmp_path / "release", sources, genes_in="rows", ignore=("tot*", bulk.obs_names[0]))
    assert matrices["bulk"].shape == read_release(tmp_path / "release")["bulk"].shape == (bulk.n_obs - 1, bulk.n_vars)
