import traceback
from unittest.mock import MagicMock
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.store.tracking.rest_store import RestStore

from oncolatent import InputError, OncolatentError
from oncolatent.lifecycle.tracking.client import create_client, wrap_mlflow_errors
from oncolatent.processes import LOOPBACK, claim_port
from oncolatent.redaction import has_credentials, is_secret_variable, redact_credentials, remove_credentials


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:word@mlflow.example:5000/api", "https://***@mlflow.example:5000/api"),
        ("at 'postgresql+pg8000://me:w/o@r#d@db/mlflow'.", "at 'postgresql+pg8000://***@db/mlflow'."),
        ("https://me@lab.example:1234@host", "https://***@host"),
        ("HTTPS://token@git.example/a.git and redis://:word@b", "HTTPS://***@git.example/a.git and redis://***@b"),
        ("azure://data/dvc?sv=2&sig=a%2Fb&sp=r", "azure://data/dvc?sv=2&sig=***&sp=r"),
        ("https://s3.example/a?X-Amz-Signature=12", "https://s3.example/a?X-Amz-Signature=***"),
        ("AccountName=lab;AccountKey=a/b==;Suffix=net", "AccountName=lab;AccountKey=***;Suffix=net"),
        ("host=db password=word", "host=db password=***"),
    ],
)
def test_credentials_are_redacted(text, expected):
    assert redact_credentials(text) == redact_credentials(expected) == expected
    assert has_credentials(text)


@pytest.mark.parametrize(
    "text",
    [
        "models:/oncolatent-ufdn@champion",
        "ssh://git@git.example/a.git",
        "git@git.example:team/a.git",
        "abfss://container@account.example/dvc",
        "http://mlflow:5000/models/a@champion?format=csv",
        "http://[::1]:5000/a@b",
        "sqlite:////home/me@lab/mlflow.db",
        "--set must have the form KEY=VALUE",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert redact_credentials(text) == remove_credentials(text) == text


@settings(derandomize=True, max_examples=50, deadline=None)
@given(user=st.text(max_size=10), password=st.text(min_size=1, max_size=30))
def test_any_escaped_password_is_removed(user, password):
    url = f"https://{quote(user, safe='')}:{quote(password, safe='')}@host:5000/path"
    assert remove_credentials(url) == remove_credentials(f"{url}?access_token=1") == "https://host:5000/path"


def test_secret_variables_are_recognized_by_name_or_value():
    secret_names = "AZURE_STORAGE_KEY AZURE_STORAGE_CONNECTION_STRING AZURE_STORAGE_SAS_TOKEN db_password SMTP_PASS"
    assert all(is_secret_variable(name, "1") for name in secret_names.split())
    assert all(is_secret_variable("https_proxy", f"{scheme}me:word@proxy:3128") for scheme in ("", "http://"))
    public_names = "AWS_REGION AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS NO_PROXY HTTPS_PROXY"
    assert not any(is_secret_variable(name, "proxy:3128") for name in public_names.split())


def test_error_messages_are_redacted():
    assert InputError("Cannot read s3://id:word@bucket.").args == ("Cannot read s3://***@bucket.",)


def test_mlflow_connection_error_has_no_password_in_its_traceback(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("no_proxy", LOOPBACK)
    password = "correct-horse"
    client = create_client(f"http://me:{password}@{LOOPBACK}:{claim_port(LOOPBACK, 0)}")
    with pytest.raises(OncolatentError, match=LOOPBACK) as error_info, wrap_mlflow_errors():
        client.search_experiments()
    assert password not in "".join(traceback.format_exception(error_info.value))


def test_ending_a_run_prints_no_password(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "false")
    for method_name in ("get_run", "update_run_info"):
        monkeypatch.setattr(RestStore, method_name, MagicMock())
    create_client(f"http://me:correct-horse@{LOOPBACK}:{claim_port(LOOPBACK, 0)}").set_terminated("run")
    assert "correct-horse" not in capsys.readouterr().out
