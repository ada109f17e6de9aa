import time


def test_log_contains_no_sample_name_or_value(server, build_body, held_out):
    data = held_out[:2, 10:].copy()
    data.obs_names, data.X[:, 0] = ["JaneDoe", "JaneDoe2"], 7654321
    initial_line_count = server.log_path.read_text().count("\n")
    responses = [
        server.client.post("/embed", json=build_body(data, samples=["JaneDoe", "JaneDoe2"])),
        server.client.post("/embed", json=build_body(data, samples=["JaneDoe"] * 2)),
        server.client.post("/embed", json=build_body(data, samples="JaneDoe")),
        server.client.post("/upload/embed", files={"file": ("JaneDoe.csv", data.to_df().to_csv())}),
        server.client.post("/upload/embed?JaneDoe", files={"file": ("JaneDoe.csv", "JaneDoe,7654321")}),
    ]
    assert [response.status_code for response in responses] == [200, 422, 422, 200, 422]
    deadline = time.monotonic() + 10
    while (log := server.log_path.read_text()).count("\n") < initial_line_count + 5 and time.monotonic() < deadline:
        time.sleep(0.02)
    assert "/upload/embed 422" in log and "JaneDoe" not in log and "7654321" not in log


def test_every_response_has_security_headers(server):
    for method, path in (("POST", "/embed"), ("GET", "/genes"), ("HEAD", "/"), ("GET", "/unknown")):
        headers = server.client.request(method, path).headers
        assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")
