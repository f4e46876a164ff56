"""Who may call: the key, and other sites."""

import pytest

from mwr import InputError
from mwr.serve import create_app

SITE, OTHER = "https://app.example", "https://other.example"


def test_a_key_guards_all_but_the_health_and_the_page(served, model, monkeypatch):
    monkeypatch.setenv("MWR_API_KEY", "sesame")
    client = served(model)
    routes = {route.path: min(route.methods) for route in client.app.routes}
    assert {"/predict", "/info", "/metrics", "/openapi.json", "/reference"} < set(routes)
    for path, method in routes.items():
        is_open = path in ("/", "/health") or path.startswith("/page/")
        for wrong in ({}, {"Authorization": "Bearer sesam"}, {"X-API-Key": b"\xff"}):
            assert (client.request(method, path, headers=wrong).status_code != 401) == is_open
        for right in ({"Authorization": "Bearer sesame"}, {"X-API-Key": "sesame"}):
            assert client.request(method, path, headers=right).status_code in (200, 422)


@pytest.mark.parametrize(
    ("key", "sent"),
    [
        ("sesame\r", b"sesame"),
        ("\ufeffopen sesame \r\n", b"open sesame"),
        ("tür", "tür".encode()),
        ("tür", "tür".encode("latin-1")),
        ("voilà", "voilà".encode()),
        ("鍵", "鍵".encode()),
    ],
)
def test_a_key_works_as_files_and_clients_have_it(served, model, monkeypatch, key, sent):
    monkeypatch.setenv("MWR_API_KEY", key)
    client = served(model)
    for name, prefix in (("Authorization", b"Bearer "), ("X-API-Key", b"")):
        assert client.get("/info", headers={name: prefix + sent}).status_code == 200
        assert client.get("/info", headers={name: prefix + sent[:-1]}).status_code == 401


@pytest.mark.parametrize(("key", "cause"), [("\r", "white space"), ("one\ntwo", "line break")])
def test_a_key_that_nobody_could_send_stops_the_start(model, key, cause):
    with pytest.raises(InputError, match=cause):
        create_app(model, api_key=key)


def from_page(client, origin, image, key="sesame"):
    """What a browser sends for another site's page: its question, and then the request."""
    headers = {"Origin": origin, "Sec-Fetch-Site": "cross-site"}
    question = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    replies = [
        client.options("/predict", headers=headers | question),
        client.post("/predict", content=image, headers=headers | {"X-API-Key": key}),
    ]
    return [(r.status_code, r.headers.get("access-control-allow-origin")) for r in replies]


def test_only_a_named_site_may_call(served, model, pictures):
    image = pictures[0].read_bytes()
    assert from_page(served(model), SITE, image) == [(405, None), (403, None)]
    client = served(model, api_key="sesame", allow_origin=["https://App.example:443/"])
    assert from_page(client, SITE, image) == [(200, SITE), (200, SITE)]
    assert from_page(client, SITE, image, "wrong")[1] == (401, SITE)
    assert from_page(client, OTHER, image) == [(400, None), (403, None)]
    assert from_page(served(model, allow_origin="*"), OTHER, image)[1] == (200, "*")


@pytest.mark.parametrize("origin", ["app.example", f"{SITE}/page", "null", "https://*.example"])
def test_an_origin_that_no_browser_sends_stops_the_start(model, origin):
    with pytest.raises(InputError, match="a scheme and a host"):
        create_app(model, allow_origin=origin)
