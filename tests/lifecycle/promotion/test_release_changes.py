"""The gate's verdicts when the challenger's release differs from the champion's."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import oncolatent
from oncolatent.analysis.evaluation.comparison import compare_models
from oncolatent.data.simulation import simulate_bulk, simulate_cells
from oncolatent.data.split import SplitData, split_by_patient
from oncolatent.lifecycle.promotion.decision_log import read_decisions
from oncolatent.lifecycle.promotion.manual import promote_models
from oncolatent.lifecycle.promotion.policy import assess_comparison, choose_verdict

from ..conftest import split_data


def rename_samples(data, prefix):
    renamed = data.copy()
    renamed.obs_names = [f"{prefix}{index}" for index in range(data.n_obs)]
    return renamed


def swap_labels(data):
    swapped = data.copy()
    swapped.obs["cohort"] = swapped.obs["cohort"].astype(str).replace({"SKCM": "LUAD", "LUAD": "SKCM"})
    return swapped


def decide_verdict(challenger, champion, new, old, **options):
    comparison = compare_models(challenger, champion, new.train, new.held_out, champion_data=old, **options)
    return choose_verdict(assess_comparison(comparison), "1")


@pytest.fixture(scope="module")
def new_patients(named_bulk):
    """Samples with the population's means and gene programs, mixed from the patients of each cohort and status."""
    rng, data = np.random.default_rng(0), named_bulk.copy()
    log_values = np.log2(1 + data.X)
    for rows in data.obs.groupby(["cohort", data.obs_names.str[13:15]]).indices.values():
        mean = log_values[rows].mean(0)
        weights = rng.normal(0, len(rows) ** -0.5, (len(rows), len(rows)))
        log_values[rows] = mean + weights @ (log_values[rows] - mean)
    data.X = np.round(np.exp2(log_values) - 1).clip(0)
    data.obs_names = data.obs_names.str.replace("TCGA-00-0", "TCGA-00-1")
    return data


def test_batch_with_swapped_labels_is_held_and_its_samples_are_listed(
    create_job, ufdn, named_bulk, new_patients, get_champions, workspace
):
    first_job = create_job(ufdn, release=named_bulk)
    first_job.run_gate()
    swapped = swap_labels(new_patients)
    job = create_job(oncolatent.train_ufdn(split_data(swapped).train, steps=60), release=swapped)
    assert (job.run_gate(), get_champions()) == (["held"], (1, None))
    (decision,) = read_decisions(job.run)
    assert "contradicts 56 of the 56 new samples labeled 'SKCM', and calls 56 of them 'LUAD'" in decision.reason
    accuracy = decision.metrics["cohort_accuracy"]
    assert accuracy["champion_data/challenger"] < 0.5 < accuracy["champion_data/champion"]
    table = job.run.find_children()["oncolatent-ufdn"].read_artifact("gate/disagreements.tsv").decode()
    assert f"{swapped.obs_names[-1]}\tSKCM\tLUAD\tchampion" in table

    shutil.rmtree(workspace.dvc_store)
    job = create_job(ufdn, release=new_patients)
    assert job.run.find_previous_job().id == first_job.run.id
    assert job.run_gate() == ["held"]
    assert "missing from the DVC remote" in read_decisions(job.run)[0].reason


@pytest.mark.parametrize(("is_swapped", "expected_verdict"), [(True, "held"), (False, "promoted")])
def test_small_batch_is_checked_even_if_none_of_it_is_held_out(
    ufdn, named_bulk, new_patients, is_swapped, expected_verdict
):
    batch = new_patients[(split_by_patient(new_patients) == "train").to_numpy()][::8].copy()
    release = anndata.concat(
        [named_bulk, swap_labels(batch) if is_swapped else batch], merge="first", uns_merge="first"
    )
    assert decide_verdict(ufdn, ufdn, split_data(release), split_data(named_bulk))[0] == expected_verdict


def test_renamed_samples_are_recognized_by_their_values(ufdn, named_bulk):
    old, new = split_data(named_bulk), split_data(rename_samples(named_bulk, "sample"))
    comparison = compare_models(ufdn, ufdn, new.train, new.held_out, champion_data=old)
    original_names = named_bulk.obs_names[new.held_out.obs_names.str.removeprefix("sample").astype(int)]
    assert 0 < comparison.sample_count == original_names.isin(old.held_out.obs_names).sum() < new.held_out.n_obs
    assert (comparison.covered_fraction, comparison.novel_fraction) == (1, 0)
    assert decide_verdict(oncolatent.train_ufdn(new.train, steps=250), ufdn, new, old)[0] == "promoted"


def test_unrelated_dataset_with_same_labels_and_genes_is_held(ufdn, bulk_vae, named_bulk):
    unrelated = simulate_bulk(cohort_count=3, patient_count=48, gene_count=named_bulk.n_vars, seed=1)
    unrelated.obs, unrelated.var = named_bulk.obs, named_bulk.var
    old, new = split_data(named_bulk), split_data(unrelated)
    for train_model, champion in ((oncolatent.train_ufdn, ufdn), (oncolatent.train_vae, bulk_vae)):
        verdict, reason = decide_verdict(train_model(new.train, steps=60), champion, new, old)
        assert verdict == "held"
        assert "only 0% of the champion's samples resemble any of the new data" in reason


def test_cells_of_one_patient_are_compared_and_unrelated_cells_are_held(vae, cells):
    cells.obs["patient"] = "P1"
    old = SplitData(cells[:160].copy(), cells[160:].copy())
    assert decide_verdict(vae, vae, old, old, is_split_by_patient=False)[0] == "promoted"
    unrelated = rename_samples(simulate_cells(cell_count=240, gene_count=500, seed=1), "cell")
    new = SplitData(unrelated[:160].copy(), unrelated[160:].copy())
    verdict, reason = decide_verdict(
        oncolatent.train_vae(new.train, steps=60), vae, new, old, is_split_by_patient=False
    )
    assert (verdict, "use --family" in reason) == ("held", True)


def test_new_cohort_that_takes_over_an_old_one_is_held(ufdn, named_bulk):
    release = named_bulk.copy()
    is_relabeled = (release.obs["cohort"] == "SKCM") & (np.arange(release.n_obs) % 8 > 0)
    release.obs["cohort"] = pd.Series(release.obs["cohort"], dtype=object).mask(is_relabeled, "OTHER")
    new = split_data(release)
    comparison = compare_models(
        oncolatent.train_ufdn(new.train, steps=60), ufdn, new.train, new.held_out, champion_data=split_data(named_bulk)
    )
    assert "labeled 'SKCM', and calls" in assess_comparison(comparison).incomparability_reason


def test_losses_within_tolerance_do_not_accumulate(create_job, bulk_vae, workspace, monkeypatch):
    def score_by_seed(models, train, held_out):
        return [
            pd.DataFrame({"neighbourhood": 0.9 - 0.02 * model.metadata.seed}, held_out.obs_names) for model in models
        ]

    def run_gate_on_seed(seed):
        job = create_job(type(bulk_vae)(bulk_vae.metadata.model_copy(update={"seed": seed}), bulk_vae.arrays))
        job.run_gate()
        return read_decisions(job.run)[0]

    monkeypatch.setattr("oncolatent.analysis.evaluation.per_sample_scores.score_embeddings", score_by_seed)
    decisions = [run_gate_on_seed(seed) for seed in range(3)]
    assert [decision.verdict for decision in decisions] == ["promoted", "promoted", "rejected"]
    assert decisions[2].reason == "neighbourhood 0.860 is below version 1's 0.900 by more than the tolerance (0.030)"
    promote_models(workspace, decisions[2].challenger.uri, force=True)
    assert run_gate_on_seed(3).verdict == "promoted"
