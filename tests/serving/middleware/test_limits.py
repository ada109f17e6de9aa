import asyncio
import gzip
import json
import socket
from unittest.mock import Mock

import httpx
import numpy as np
import pytest

from oncolatent.serving.middleware import admission

MIB = 2**20


def test_gzipped_body_is_decompressed(client, build_body, ufdn, held_out):
    content = gzip.compress(json.dumps(build_body(held_out)).encode())
    response = client.post("/embed", content=content, headers={"Content-Encoding": "gzip"})
    np.testing.assert_array_equal(np.float32(response.json()["latent"]), ufdn.embed(held_out))


def test_oversized_body_is_rejected_whether_declared_chunked_or_gzipped(create_client):
    client = create_client(MAX_BODY_MIB=1)
    for content, headers in [
        (b" " * (MIB + 1), {}),
        (iter([b" " * MIB, b" "]), {}),
        (gzip.compress(b" " * 50 * MIB), {"Content-Encoding": "gzip"}),
    ]:
        assert client.post("/embed", content=content, headers=headers).status_code == 413
    assert client.post("/embed", content=b" " * MIB).status_code == 422


def test_large_json_outside_of_rows_is_rejected(client):
    for content in (b'{"samples":[' + b'"",' * 6 * MIB + b'""]}', b'{"values":[' + b"0," * 9 * MIB + b"0]}"):
        assert client.post("/embed", content=content).status_code == 413


def test_oversized_headers_are_rejected(server):
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=20) as connection:
        connection.sendall(b"GET /genes HTTP/1.1\r\nHost: localhost\r\nCookie: ".ljust(2**16 + 1, b"a"))
        assert connection.recv(1_000).startswith(b"HTTP/1.1 400")
    assert server.client.post("/embed", content=b" " * 3 * MIB).status_code == 422


def test_sample_and_value_limits_apply_to_input_and_output(create_client, build_body, encode_npy, held_out):
    client = create_client(MAX_SAMPLES=5, MAX_VALUES=1_600)
    assert client.post("/embed", json=build_body(held_out[:4])).status_code == 200
    for response, limit in [
        (client.post("/embed", json=build_body(held_out[:6])), "5 samples"),
        (client.post("/npy/embed?units=counts", content=encode_npy(held_out.X[:5])), "1,600 values"),
        (client.post("/interpolate", json=build_body(held_out[:1], to="GBM", fractions=[0.5] * 5)), "1,600 values"),
        (client.post("/interpolate", json=build_body(held_out[:1], to="GBM", only=["TP53"] * 1_601)), "1,600 values"),
        (client.post("/neighbours", json=build_body(held_out[:2])), "5 samples"),
        (client.post("/journey", json=build_body(held_out[:1], to="GBM")), "5 samples"),
        (client.post("/decode", json={"latent": [[0] * 100] * 5, "to": "GBM"}), "1,600 values"),
    ]:
        assert response.status_code == 422 and f"limit of {limit}" in response.json()["error"]


async def start_stalled_upload(client, declared_size, sent_size):
    """Send `sent_size` bytes of a body, and return the task that waits for the response."""
    is_sent = asyncio.Event()

    async def iter_content():
        yield b" " * sent_size
        is_sent.set()
        await asyncio.Event().wait()

    request = client.post("/embed", content=iter_content(), headers={"Content-Length": str(declared_size)})
    task = asyncio.create_task(request)
    await is_sent.wait()
    return task


def create_async_client(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")


def test_overload_is_rejected_and_stalled_body_times_out(create_client):
    app = create_client(MAX_REQUESTS=2, MAX_BODY_MIB=3, MAX_SECONDS=1).app

    async def send_requests():
        async with create_async_client(app) as client:
            first = await start_stalled_upload(client, 3 * MIB, 2 * MIB)
            responses = [await client.post("/embed", content=b" " * 2 * MIB), await client.get("/genes")]
            second = await start_stalled_upload(client, 10, 1)
            responses += [await client.get("/genes"), await client.get("/metrics"), await first, await second]
            return [*responses, await client.post("/embed", content=b" " * 2 * MIB)]

    responses = asyncio.run(send_requests())
    assert [response.status_code for response in responses] == [503, 200, 429, 200, 408, 408, 422]
    assert responses[0].headers["retry-after"] == responses[2].headers["retry-after"] == "1"


def test_declared_size_reserves_no_memory(app):
    async def send_requests():
        async with create_async_client(app) as client:
            stalled = await start_stalled_upload(client, 256 * MIB, 1)
            response = await client.post("/embed", content=b" " * 2 * MIB)
            assert stalled.cancel()
            return response

    assert asyncio.run(send_requests()).status_code == 422


@pytest.mark.parametrize("limit", [{"MAX_BODY_MIB": 3}, {"MAX_REQUESTS": 1}])
def test_stalled_upload_is_evicted_for_another_request(create_client, monkeypatch, limit):
    monkeypatch.setattr(admission, "_MAX_LAG_SECONDS", 0)
    app = create_client(**limit).app

    async def send_requests():
        async with create_async_client(app) as client, asyncio.timeout(30):
            stalled = await start_stalled_upload(client, 3 * MIB, 2 * MIB)
            return [await client.post("/embed", content=b" " * 2 * MIB), await stalled]

    assert [response.status_code for response in asyncio.run(send_requests())] == [422, 408]
    assert app.state.runtime.admission.request_count == 0


@pytest.mark.parametrize(("bytes_per_second", "expected_eviction"), [(1, True), (2**16, False)])
def test_only_a_client_below_the_minimum_rate_is_stalled(monkeypatch, bytes_per_second, expected_eviction):
    monkeypatch.setattr(admission, "time", clock := Mock(**{"monotonic.return_value": 0}))
    transfer = admission.Transfer()
    transfer.start(Mock())
    transfer.record_progress(200 * MIB, is_complete=False)
    for second in range(1, 10):
        clock.monotonic.return_value = second
        transfer.record_progress(bytes_per_second, is_complete=False)
    assert transfer.abort_if_stalled() == expected_eviction
    # A request that is being computed waits for no client.
    transfer.record_progress(0, is_complete=True)
    assert not transfer.abort_if_stalled()


@pytest.mark.parametrize("is_evicted", [False, True])
def test_stalled_download_ends_and_frees_its_slot(create_client, monkeypatch, caplog, is_evicted):
    monkeypatch.setattr(admission, "_MAX_LAG_SECONDS", 0)
    app = create_client(MAX_REQUESTS=1, MAX_SECONDS=300 if is_evicted else 1).app
    scope = {"type": "http", "method": "GET", "path": "/example", "query_string": b"format=csv", "headers": []}

    async def stall_download():
        is_sending = asyncio.Event()

        async def wait_forever(*messages):
            if messages:
                is_sending.set()
            await asyncio.Event().wait()

        async with create_async_client(app) as client, asyncio.timeout(30):
            download = asyncio.create_task(app(scope | {"server": ("127.0.0.1", 80)}, wait_forever, wait_forever))
            await is_sending.wait()
            if is_evicted:
                assert (await client.get("/genes")).status_code == 200
            await download

    asyncio.run(stall_download())
    assert "did not receive its response" in caplog.text
    assert app.state.runtime.admission.request_count == 0
