import pytest

from oncolatent import InputError, OncolatentError
from oncolatent.sources import http_client
from oncolatent.sources.http_client import HttpClient, RetryableError, resolve_base_url
from oncolatent.sources.release_sync import build_manifest


@pytest.fixture
def delays():
    return []


@pytest.fixture
def client(delays, monkeypatch):
    """A client that records its retry delays in `delays` instead of waiting."""
    client = HttpClient()
    monkeypatch.setattr(client._closed, "wait", delays.append)
    yield client
    client.close()


def test_retry_delay_follows_retry_after(client, delays, monkeypatch):
    monkeypatch.setattr(http_client, "RETRY_DELAYS_SECONDS", (0,))

    def raise_throttled():
        raise RetryableError("429", retry_after_seconds=7)

    with pytest.raises(OncolatentError, match="2 attempts: 429"):
        client.call_with_retries("files", raise_throttled)
    assert delays == [7]


def test_retry_count_resets_only_when_progress_reaches_a_new_maximum(client, delays, monkeypatch):
    monkeypatch.setattr(http_client, "RETRY_DELAYS_SECONDS", (1, 2, 4))
    progress_by_attempt = [0, 0, 0, 5, 0, 5, 5]

    def raise_after_progress():
        progress_by_attempt.pop(0)
        raise RetryableError("503")

    with pytest.raises(OncolatentError, match="4 attempts: 503"):
        client.call_with_retries("data", raise_after_progress, get_progress=lambda: progress_by_attempt[0])
    assert delays == [1, 2, 1, 2, 4]


def test_proxy_from_environment_is_used(mirror, publish_samples, bulk, monkeypatch):
    publish_samples(bulk[:6:3])
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", mirror.url)
    build_manifest("gdc", mirror.url)
    # The request target is the absolute URL for a proxy, and only the path for an origin server.
    assert mirror.requests[0][0] == f"{mirror.url}/files"


@pytest.mark.parametrize("url", ["127.0.0.1:1", "ftp://127.0.0.1:1", "http://me:secret@127.0.0.1:1", "http://["])
def test_invalid_mirror_url_is_rejected_without_leaking_credentials(url):
    with pytest.raises(InputError, match="Invalid mirror URL") as error:
        resolve_base_url(url, "")
    assert "secret" not in str(error.value)
