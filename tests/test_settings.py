import pytest

from oncolatent import InputError
from oncolatent.settings import Settings, get_variable_name, read_settings


def test_environment_variable_names_are_stable():
    suffixes = "WORKSPACE DVC_REMOTE WEBHOOK KUBEFLOW_TOKEN TOKEN WATCH WATCH_SECONDS JUST_RESOLVED MAX_READ_VALUES"
    suffixes += " MAX_BODY_MIB MAX_SAMPLES MAX_VALUES MAX_REQUESTS MAX_SECONDS DEVICE"
    expected = {"MLFLOW_TRACKING_URI", *(f"ONCOLATENT_{suffix}" for suffix in suffixes.split())}
    assert {get_variable_name(field) for field in Settings.model_fields} == expected


def test_request_limit_does_not_limit_file_reads(monkeypatch):
    monkeypatch.setenv("ONCOLATENT_MAX_VALUES", "10")
    settings = read_settings()
    assert (settings.max_request_values, settings.max_read_values) == (10, 2_500_000_000)


@pytest.mark.parametrize("value", ["0", "-3", "many", "1.5"])
def test_invalid_value_error_names_variable_and_value(monkeypatch, value):
    monkeypatch.setenv("ONCOLATENT_MAX_SAMPLES", value)
    with pytest.raises(InputError, match=f"ONCOLATENT_MAX_SAMPLES='{value}' is invalid"):
        read_settings()


def test_empty_variable_counts_as_unset(monkeypatch):
    monkeypatch.setenv("ONCOLATENT_MAX_SAMPLES", "")
    assert read_settings().max_request_samples == 100_000


def test_secrets_are_stripped_and_absent_from_repr(monkeypatch):
    monkeypatch.setenv("ONCOLATENT_TOKEN", "s3cret\n")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://user:s3cret@localhost/mlflow")
    settings = read_settings()
    assert settings.service_token.get_secret_value() == "s3cret"
    assert "s3cret" not in repr(settings)
