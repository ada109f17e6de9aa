"""Access control. A non-loopback address is only ever named to an app in this process, with no socket."""

import pytest

from oncolatent.serving.api.routes import ROUTES


def test_every_route_requires_configured_token(create_client):
    client = create_client("http://192.0.2.1", TOKEN="secret\n")
    for route in ROUTES.values():
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic secret"}):
            assert client.request(route.method, route.path, headers=headers).status_code == 401
    headers = {"Authorization": "Bearer secret", "X-Forwarded-For": "192.0.2.7"}
    assert client.get("/genes", headers=headers).status_code == 200
    assert {client.get(path).status_code for path in ("/", "/assets/page.js", "/docs.json", "/metrics")} == {200}


@pytest.mark.parametrize("path", ["/genes%0A", "/genes/", "/GENES", "/redoc"])
def test_variant_of_protected_path_is_not_routed(create_client, path):
    assert create_client(TOKEN="secret").get(path).status_code == 404


@pytest.mark.parametrize("token", ["", " "])
def test_non_loopback_address_is_rejected_without_token(create_client, token):
    client = create_client("http://192.0.2.1", TOKEN=token)
    headers = {"Host": "localhost", "Authorization": "Bearer "}
    assert {client.get(path, headers=headers).status_code for path in ("/genes", "/", "/metrics", "/readyz")} == {403}


@pytest.mark.parametrize(
    ("headers", "status_code"),
    [
        *(({"Host": host}, 200) for host in ("localhost:3000", "LOCALHOST", "127.0.0.2:80", "[::1]:3000")),
        *(({"Host": host}, 403) for host in ("rebound.example", "127.0.0.1.example", "localhost:1@a.example", "")),
        ({"Origin": "http://127.0.0.1", "Sec-Fetch-Site": "same-origin"}, 200),
        *(({"Origin": origin}, 403) for origin in ("https://a.example", "http://127.0.0.1:8888", "null")),
        *(({"Sec-Fetch-Site": site, "Sec-Fetch-Mode": "navigate"}, 403) for site in ("cross-site", "same-site")),
        *(({name: "127.0.0.1"}, 403) for name in ("Forwarded", "X-Forwarded-For", "X-Real-IP", "Via")),
    ],
)
def test_cross_origin_and_proxied_requests_are_rejected_without_token(client, headers, status_code):
    assert client.get("/genes", headers=headers).status_code == status_code


def test_link_from_another_site_opens_page(client):
    response = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"})
    assert response.status_code == 200 and "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_access_control_covers_bentoml_routes(server):
    for path in ("/livez", "/readyz", "/healthz", "/schema.json", "/static_content/swagger-ui.css"):
        assert server.client.get(path).status_code == 200
        assert server.client.get(path, headers={"Host": "rebound.example"}).status_code == 403
    assert server.client.post("/embed", headers={"Host": "rebound.example"}).status_code == 403


def test_pickle_content_type_is_rejected(server):
    response = server.client.post("/embed", content=b"{}", headers={"Content-Type": "application/vnd.bentoml+pickle"})
    assert response.status_code == 415 and "pickle" in response.json()["error"]
