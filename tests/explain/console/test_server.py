"""Whom the console answers. Nothing here listens beyond loopback."""

import socket

import pytest
import requests

from fedslice.common.errors import UserError
from fedslice.explain.console.app import create_app
from fedslice.explain.console.server import open_server

TOKEN = "sixteen-letters-or-more"
OTHER_MACHINE = {"REMOTE_ADDR": "192.0.2.7"}


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("FEDSLICE_TOKEN", raising=False)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secret-name").mkdir()
    (tmp_path / "secret-name/model.json").write_text("{")
    return tmp_path


@pytest.mark.parametrize("host", ["localhost:8050", "127.0.0.1", "[::1]:8050"])
def test_the_app_answers_under_loopback_names(folder, host):
    assert "secret-name" in create_app([folder]).test_client().get("/", headers={"Host": host}).text


@pytest.mark.parametrize("trusted", [None, ["console.invalid"]])
@pytest.mark.parametrize("path", ["/", "/no-such-page", "/api/explain"])
@pytest.mark.parametrize("host", ["elsewhere.invalid", "localhost.invalid", "127.0.0.1.invalid"])
def test_another_host_name_learns_nothing(folder, trusted, path, host):
    answer = create_app([folder], trusted).test_client().get(path, headers={"Host": host})
    assert answer.status_code == 400
    assert "secret-name" not in answer.text


def test_a_trusted_name_is_answered(folder):
    client = create_app([folder], ["console.invalid"]).test_client()
    assert client.get("/", headers={"Host": "console.invalid"}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "refused"),
    [
        ({}, False),
        ({"Origin": "http://localhost"}, False),
        ({"Origin": "https://proxy.invalid", "Sec-Fetch-Site": "same-origin"}, False),
        ({"Origin": "http://elsewhere.invalid"}, True),
        ({"Origin": "http://localhost:9999"}, True),
        ({"Origin": "null"}, True),
        ({"Sec-Fetch-Site": "cross-site"}, True),
        ({"Sec-Fetch-Site": "same-site"}, True),
    ],
)
@pytest.mark.parametrize("path", ["/api/advise", "/results/secret-name/health"])
def test_a_post_from_another_site_is_refused(folder, path, headers, refused):
    client = create_app([folder]).test_client()
    answer = client.post(path, data="{}", content_type="text/plain", headers=headers)
    assert (answer.status_code == 403) == refused


def test_another_machine_needs_the_token(folder, monkeypatch):
    without = create_app([folder]).test_client().get("/", environ_base=OTHER_MACHINE)
    assert (without.status_code, "FEDSLICE_TOKEN" in without.text) == (403, True)

    monkeypatch.setenv("FEDSLICE_TOKEN", TOKEN)
    client = create_app([folder]).test_client()

    def status(path, **options):
        place = {"base_url": "http://console.invalid", "environ_base": OTHER_MACHINE}
        return client.get(path, **place, **options).status_code

    for path in ("/", "/assets/page.css", "/api/explain", "/metrics", "/no-such-page"):
        assert status(path) == status(path, auth=("me", TOKEN[:-1] + "é")) == 401
    assert status("/", auth=("anyone", TOKEN)) == 200
    assert status("/", headers={"Authorization": f"Bearer {TOKEN}"}) == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "console.invalid"])
def test_listening_beyond_loopback_is_refused_without_a_token(folder, monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    with pytest.raises(UserError, match="set FEDSLICE_TOKEN"):
        open_server([folder], host)
    with pytest.raises(UserError, match="16 characters"):
        open_server([folder], host, token="short")


def test_waitress_serves_on_ipv6_loopback(folder, serve):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    url = serve(folder, host="::1")
    answer = requests.get(url, proxies={"http": ""})
    assert url.startswith("http://[::1]:")
    assert (answer.status_code, answer.headers["Server"]) == (200, "waitress")


def test_a_browser_gets_in_with_the_token_as_its_password(folder, serve, browser):
    url = serve(folder, token=TOKEN)
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        page = context.new_page()
        page.goto(url)
        assert "secret-name" in page.inner_text("#results")


def test_watching_needs_one_model(folder, tmp_path_factory):
    with pytest.raises(UserError, match="exactly one latency model among the folders; found none"):
        open_server([tmp_path_factory.mktemp("empty")], watch="source.yaml")
    with pytest.raises(UserError, match="need `watch`"):
        open_server([folder], sla=20)
