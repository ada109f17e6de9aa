import pytest

import oncolatent
from oncolatent import InputError
from oncolatent.lifecycle.promotion.decision_log import read_decisions
from oncolatent.lifecycle.promotion.manual import promote_models, roll_back_champions
from oncolatent.lifecycle.registry.model_versions import find_champion


def test_held_models_wait_for_promotion_and_rollbacks_go_back_one_job_each(
    create_job, ufdn, bulk_vae, workspace, get_champions
):
    create_job(ufdn, bulk_vae).run_gate()
    with pytest.raises(InputError, match="nothing to roll back"):
        roll_back_champions(workspace)
    assert create_job(ufdn, bulk_vae).run_gate(hold=True) == ["held", "held"]
    assert get_champions() == (1, 1)
    promote_models(workspace)
    assert get_champions() == (2, 2)
    with pytest.raises(InputError, match="No model is held"):
        promote_models(workspace)

    create_job(ufdn).run_gate()
    create_job(ufdn).run_gate(hold=True)
    roll_back_champions(workspace)
    assert get_champions() == (2, 2)
    with pytest.raises(InputError, match="was not compared with oncolatent-ufdn/2"):
        promote_models(workspace)
    roll_back_champions(workspace)
    assert get_champions() == (1, 1)


def test_champions_of_release_0_1_are_compared_and_rolled_back(
    create_job, ufdn, bulk_vae, client, workspace, get_champions
):
    """That release set the alias and `previous_champion`, and recorded no manifest, title or decision."""
    for version_number in ("1", "2"):
        old_job = create_job(ufdn, bulk_vae)
        for run in (old_job.run, *old_job.run.find_children().values()):
            for tag in {"manifest", "title"} & run.fetch_state().raw_tags.keys():
                client.delete_tag(run.id, tag)
        for version in old_job.versions:
            client.set_registered_model_alias(version.name, "champion", version_number)
            if version_number == "2":
                client.set_model_version_tag(version.name, version.version, "previous_champion", "1")
        old_job.run.terminate("FINISHED")
    new_job = create_job(ufdn)
    assert new_job.run.find_previous_job().id == old_job.run.id
    assert new_job.run_gate() == ["promoted"]
    assert "champion" in read_decisions(new_job.run)[0].metrics["reconstruction"]
    roll_back_champions(workspace)
    assert get_champions() == (2, 2)
    roll_back_champions(workspace)
    assert get_champions() == (1, 1)
    assert oncolatent.load("models:/oncolatent-ufdn@champion", workspace.root).cohorts == ufdn.cohorts


def test_deleted_runs_block_neither_gate_nor_rollback(create_job, ufdn, client, workspace, get_champions):
    for _ in range(2):
        job = create_job(ufdn)
        job.run_gate()
        for run in (*job.run.find_children().values(), job.run):
            client.delete_run(run.id)
    assert get_champions() == (2, None)
    roll_back_champions(workspace)
    assert get_champions() == (1, None)


def test_families_have_separate_champions_manifests_and_rollbacks(create_job, bulk_vae, client, workspace):
    def get_versions():
        return [find_champion(client, f"{family}-vae-bulk").version for family in ("oncolatent", "liver")]

    for family in ("oncolatent", "liver"):
        assert create_job(bulk_vae, family=family, manifest_digest="same").run_gate(if_changed=True) == ["promoted"]
    for family in ("liver", "oncolatent"):
        create_job(bulk_vae, family=family).run_gate(hold=True)
    promote_models(workspace, family="liver")
    assert get_versions() == ["1", "2"]
    promote_models(workspace)
    roll_back_champions(workspace, family="liver")
    assert get_versions() == ["2", "1"]
    assert oncolatent.load("models:/liver-vae-bulk@champion", workspace.root).latent_dim == bulk_vae.latent_dim
    with pytest.raises(InputError, match=r"Unknown family 'lung'\. The registry has 'liver', 'oncolatent'"):
        roll_back_champions(workspace, family="lung")
    with pytest.raises(InputError, match="Unknown model 'oncolatent-vae-bulk'"):
        promote_models(workspace, "models:/oncolatent-vae-bulk/1", family="liver")
