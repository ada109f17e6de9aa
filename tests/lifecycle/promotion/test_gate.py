"""The gate's effects on the registry, including interruptions and races. test_policy.py tests its thresholds."""

import json
import threading

import pandas as pd
import pytest

import oncolatent
from oncolatent import InputError, OncolatentError
from oncolatent.lifecycle.promotion import decision_log, gate
from oncolatent.lifecycle.promotion.decision_log import (
    apply_pending_decisions,
    find_deciding_job,
    lock_aliases,
    read_decisions,
)
from oncolatent.lifecycle.promotion.manual import promote_models, roll_back_champions
from oncolatent.lifecycle.registry.model_versions import fetch_version, promote_version


@pytest.fixture(scope="module")
def weak_ufdn(training_samples):
    """A UFDN that meets the minimum scores, and is clearly worse than the fixture `ufdn`."""
    return oncolatent.train_ufdn(training_samples, steps=15)


def _cache_by_challenger(evaluate_challenger):
    decisions = {}

    def evaluate_once(job, challenger, *arguments):
        if challenger not in decisions:
            decisions[challenger] = evaluate_challenger(job, challenger, *arguments)
        return decisions[challenger]

    return evaluate_once


def test_models_are_gated_independently_and_only_force_overrides_rejection(
    create_job, ufdn, bulk_vae, training_samples, workspace, get_champions
):
    first_job = create_job(oncolatent.train_ufdn(training_samples, steps=1), bulk_vae)
    assert first_job.run_gate() == ["rejected", "promoted"]
    state = first_job.run.fetch_state()
    assert (get_champions(), state.status) == ((None, 1), "FINISHED")
    assert state.name.endswith(": ufdn rejected, vae-bulk promoted")
    with pytest.raises(InputError, match=r"rejected by the gate: reconstruction .* below the minimum"):
        promote_models(workspace, "models:/oncolatent-ufdn/1")
    promote_models(workspace, "models:/oncolatent-ufdn/1", force=True)
    assert get_champions() == (1, 1)

    second_job = create_job(ufdn)
    assert second_job.run_gate() == ["promoted"]
    metrics = second_job.run.find_children()["oncolatent-ufdn"].fetch_state().metrics
    assert metrics["gate/reconstruction/challenger"] > metrics["gate/reconstruction/champion"] + 0.1
    (stored_decision,) = json.loads(second_job.run.read_artifact("gate/decisions.json"))
    assert list(stored_decision) == ["challenger", "predecessor", "verdict", "reason", "samples", "figures"]
    assert stored_decision["predecessor"] == {"name": "oncolatent-ufdn", "version": "1"}
    assert list(stored_decision["figures"]["reconstruction"]) == ["alone", "floor", "challenger", "champion", "noise"]


def test_simulated_model_neither_blocks_nor_replaces_real_model(create_job, ufdn, weak_ufdn, workspace, get_champions):
    create_job(ufdn, is_simulated=True).run_gate()
    assert create_job(weak_ufdn, is_simulated=True).run_gate() == ["rejected"]
    assert create_job(weak_ufdn).run_gate() == ["promoted"]
    assert create_job(ufdn, is_simulated=True).run_gate() == ["rejected"]
    with pytest.raises(InputError, match="never replaces"):
        promote_models(workspace, "models:/oncolatent-ufdn/4", force=True)
    with pytest.raises(InputError, match="nothing to roll back"):
        roll_back_champions(workspace)
    assert get_champions() == (3, None)


def test_challenger_is_held_if_champion_was_trained_on_every_patient(create_job, bulk_vae, named_bulk):
    create_job(bulk_vae, splits=pd.Series("train", named_bulk.obs_names, name="split")).run_gate()
    second_job = create_job(bulk_vae)
    assert second_job.run_gate() == ["held"]
    assert "Every held-out patient is in the champion's training set" in read_decisions(second_job.run)[0].reason


def test_job_interrupted_at_any_write_is_repeated_or_completed(
    create_job, ufdn, bulk_vae, client, get_champions, monkeypatch
):
    create_job(ufdn, bulk_vae).run_gate()
    second_job, client_class = create_job(ufdn, bulk_vae), type(client)
    remaining_writes, states = 0, []
    # The repeated attempts would otherwise spend most of their time on the same comparison.
    monkeypatch.setattr(gate, "_evaluate_challenger", _cache_by_challenger(gate._evaluate_challenger))

    def limit_writes(write):
        def write_or_fail(*args, **kwargs):
            nonlocal remaining_writes
            remaining_writes -= 1
            if remaining_writes < 0:
                raise OSError("No space left on device")
            return write(*args, **kwargs)

        return write_or_fail

    for name in ("log_text", "log_batch", "set_model_version_tag", "set_registered_model_alias", "set_terminated"):
        monkeypatch.setattr(client_class, name, limit_writes(getattr(client_class, name)))
    for write_limit in range(100):
        remaining_writes = write_limit
        try:
            # Like the next run: complete a job that has committed its decisions, and otherwise decide again.
            if read_decisions(second_job.run):
                apply_pending_decisions(client)
            else:
                second_job.run_gate()
            break
        except OSError:
            states.append((bool(find_deciding_job(second_job.run)), *get_champions()))
    assert list(dict.fromkeys(states)) == [(False, 1, 1), (True, 1, 1), (True, 2, 1), (True, 2, 2)]
    assert (second_job.fetch_verdicts(), second_job.run.fetch_state().status) == (["promoted", "promoted"], "FINISHED")
    assert [fetch_version(client, version).tags["previous_champion"] for version in second_job.versions] == ["1", "1"]


def test_comparison_is_repeated_if_champion_changes_during_it(create_job, ufdn, weak_ufdn, monkeypatch):
    create_job(weak_ufdn).run_gate()
    slow_job, fast_job, compare_models = create_job(weak_ufdn), create_job(ufdn), gate.compare_models

    def compare_after_fast_job(*args):
        monkeypatch.setattr(gate, "compare_models", compare_models)
        assert fast_job.run_gate() == ["promoted"]
        return compare_models(*args)

    monkeypatch.setattr(gate, "compare_models", compare_after_fast_job)
    assert slow_job.run_gate() == ["rejected"]
    assert read_decisions(slow_job.run)[0].champion == fast_job.versions[0]


def test_challenger_is_superseded_if_another_machine_moves_alias_before_write(
    create_job, ufdn, client, get_champions, monkeypatch
):
    local_job, remote_job = create_job(ufdn), create_job(ufdn)

    def commit_after_remote_promotion(job, decisions):
        promote_version(client, remote_job.versions[0])
        decision_log.commit_decisions(job, decisions)

    monkeypatch.setattr(gate, "commit_decisions", commit_after_remote_promotion)
    assert (local_job.run_gate(), get_champions()) == (["superseded"], (2, None))


def test_one_of_two_concurrent_jobs_on_same_manifest_is_promoted(create_job, ufdn, get_champions):
    jobs = [create_job(ufdn, manifest_digest="same") for _ in range(2)]
    threads = [threading.Thread(target=job.run_gate, kwargs={"if_changed": True}) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(job.fetch_verdicts()[0] for job in jobs) == ["promoted", "superseded"]
    assert jobs[get_champions()[0] - 1].fetch_verdicts() == ["promoted"]


def test_waiting_for_alias_lock_times_out(client, monkeypatch):
    monkeypatch.setattr(decision_log, "_LOCK_TIMEOUT_SECONDS", 0.05)
    with lock_aliases(client), pytest.raises(OncolatentError, match="Another command has held"):
        apply_pending_decisions(client)
