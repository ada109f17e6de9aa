"""Tests on public data that is stored outside the repository. They are skipped if it is absent."""

import numpy as np
import pandas as pd
import pytest

import oncolatent
from oncolatent.data.split import select_split, split_by_patient
from oncolatent.data.validation.runner import validate_data

VALID_DATASETS = [
    "tcga/pancan.h5ad",
    "tcga/pancan_test.h5ad",
    "tcga/raw_counts.h5ad",
    "tcga/raw_counts_test.h5ad",
    "tcga/tcga_32types_medoids.h5ad",
    "cells/bastidas2019_pancreas_endocrinogenesis.h5ad",
    "cells/kang2018_pbmc_ifnb.h5ad",
    "cells/kim2018_breast_p2_copy_number.h5ad",
    "cells/laks2019_ov2295_copy_number.h5ad",
    "cells/minussi2021_mdamb231_copy_number.h5ad",
    "cells/neftel2019_glioblastoma_mgh136.h5ad",
    "cells/patel2014_glioblastoma_mgh31.h5ad",
    "cells/paul2015_myeloid.h5ad",
    "cells/pelka2021_colon.h5ad",
    "cells/tian2019_lung_5_batches.h5ad",
    "cells/tian2019_lung_5_cell_lines.h5ad",
    "cells/tian2019_lung_rna_mixtures.h5ad",
    "cells/tirosh2016_melanoma.h5ad",
    "cells/tirosh2016_oligodendroglioma.h5ad",
    "cells/trapnell2014_myoblasts.h5ad",
    "cells/zahn2017_sa501x3f_conet_fit.h5ad",
]


@pytest.fixture(scope="module")
def pancan(real_data):
    return oncolatent.read(real_data / "tcga/pancan.h5ad")


@pytest.fixture(scope="module")
def model(pancan):
    return oncolatent.train_ufdn(select_split(pancan, split_by_patient(pancan), "train"), steps=300)


def test_classifier_predicts_cohorts_of_held_out_patients(pancan, model):
    test = select_split(pancan, split_by_patient(pancan), "test")
    predictions = model.classify(test)
    assert (predictions["candidate_1"] == test.obs["cohort"]).mean() >= 0.975
    assert (predictions["cohort"] == "unknown").mean() <= 0.02


def test_other_laboratories_tumors_are_named_or_unknown(real_data, model):
    melanomas, pancreatic_tumors = (
        model.classify(oncolatent.read(real_data / f"external/{name}.h5ad"))["cohort"]
        for name in ("hugo2016_melanoma", "padron2022_pdac_mets")
    )
    assert (melanomas == "SKCM").mean() >= 0.85
    # Most are liver biopsies, and the model has no pancreatic cohort.
    assert (pancreatic_tumors == "unknown").mean() >= 0.7 and (pancreatic_tumors == "CHOL").mean() <= 0.1


def test_raw_counts_with_ensembl_ids_match_their_normalized_logs(real_data, pancan, model):
    raw = oncolatent.read(real_data / "tcga/raw_counts.h5ad")
    normalized = pancan[raw.obs_names].copy()
    assert model.classify(raw)["cohort"].equals(model.classify(normalized)["cohort"])
    actual, expected = model.embed(raw), model.embed(normalized)
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected - expected.mean())


def test_gene_symbols_from_2011_give_the_same_embedding(pancan, model):
    renamed = pancan[:20].copy()
    renamed.var = pd.DataFrame(index=renamed.var["symbol_2011"].astype(str).to_numpy())
    np.testing.assert_allclose(model.embed(renamed), model.embed(pancan[:20].copy()), atol=0.02)


@pytest.mark.parametrize(
    ("pattern", "shape", "units"),
    [
        ("*.augmented_star_gene_counts.tsv.gz", (1, 60_616), "counts"),
        ("example.htseq.counts.gz", (1, 60_433), "counts"),
        ("example.rsem.*", (1, 79), "counts"),
        ("cbioportal*", (4, 5), "log2-counts"),
        ("rnaseqdb*", (17, 59), "counts"),
        ("rebuilt/[fp]*", (16, 202), "counts"),
        ("rebuilt/xena*", (16, 201), "log2-counts"),
        ("10x/1.2.0/*", (12, 343), "counts"),
        ("10x/3.0.0/*", (1_107, 507), "counts"),
    ],
)
def test_portal_files_are_read_with_expected_shape_and_units(real_data, pattern, shape, units):
    matrices = [oncolatent.read(path) for path in (real_data / "formats").glob(pattern)]
    assert {(data.shape, data.uns["units"]) for data in matrices} == {(shape, units)}


@pytest.mark.parametrize("table", ["formats/xena_toil_phenotype.tsv.gz", "tcga/tss_to_cohort.csv"])
def test_published_label_tables_reproduce_cohorts_and_statuses(real_data, pancan, tmp_path, table):
    unlabeled = pancan[:, :5].copy()
    unlabeled.obs = unlabeled.obs[[]]
    unlabeled.write_h5ad(tmp_path / "unlabeled.h5ad")
    obs = oncolatent.read(tmp_path / "unlabeled.h5ad", labels=real_data / table).obs.dropna(subset="cohort")
    assert len(obs) > 0.95 * pancan.n_obs
    assert obs[["cohort", "status"]].astype(str).equals(pancan.obs.loc[obs.index, ["cohort", "status"]].astype(str))


@pytest.mark.parametrize("name", VALID_DATASETS)
def test_real_dataset_passes_validation(real_data, name):
    result = validate_data(oncolatent.read(real_data / name))
    assert not result.failures
    assert len(result.excluded_samples) < 0.02 * result.shape[0]


@pytest.mark.parametrize("name", ["tcga_lgg_20.h5ad", "tcga_paad_20.h5ad"])
def test_single_cohort_dataset_fails_validation(real_data, name):
    result = validate_data(oncolatent.read(real_data / "tcga" / name))
    assert result.failures == ["fewer than 2 cohorts (pass labels with --labels)"]


def test_validation_excludes_only_the_samples_of_tiny_cohorts(real_data):
    result = validate_data(oncolatent.read(real_data / "tcga/unseen_tissues.h5ad"))
    assert not result.failures
    assert list(result.excluded_samples.values()) == ["a cohort of under 3 samples"] * 2
