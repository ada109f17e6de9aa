import pytest
from pydantic import ValidationError

from oncolatent.lifecycle.tracking.tags import RunTags, VersionTags


def test_only_explicit_fields_are_written_under_stored_names():
    assert RunTags(job_id="7", is_simulated=False).to_stored() == {"job": "7", "simulated": "False"}
    assert VersionTags(reason="", champion_since=5).to_stored() == {"gate_reason": "", "champion_since": "5"}


def test_stored_tags_are_parsed_and_user_tags_are_ignored():
    tags = RunTags.from_stored({"simulated": "True", "error_in_input": "False", "verdict": "a user's", "team": "x"})
    assert (tags.is_simulated, tags.is_input_error, tags.verdict, tags.source) == (True, False, "", "files")


def test_unknown_field_is_rejected():
    with pytest.raises(ValidationError):
        RunTags(simulation=True)


def test_stored_names_are_those_of_earlier_releases():
    def list_stored_names(tags_class):
        return {name for name in map(tags_class.get_stored_name, tags_class.model_fields) if "mlflow." not in name}

    provenance = {"simulated", "dvc_digest", "code_version"}
    assert list_stored_names(RunTags) == provenance | {
        *("job", "launch", "title", "source", "manifest", "bento", "decisions", "decided_by"),
        *("error", "error_in_input", "failed_step"),
        *("model", "model_version", "gate", "no_transition_report", "no_cells_report"),
        *("family", "data_conflict"),
    }
    assert list_stored_names(VersionTags) == provenance | {
        *("gate", "gate_reason", "compared_with", "previous_champion", "champion_since")
    }
