"""Companies' networks: indexes that sign in, uv's settings, private authorities; and secrets in URLs."""

import base64
import email.utils
import os
import re
import ssl
import subprocess
import time

import pytest
from support.server import Handler, Server, refusing
from uv import find_uv_bin

from flavorman._ground.base.urls import split_at_commas
from flavorman._ground.store.transports import uv_settings

METADATA = {
    "acme-1.0.dist-info/METADATA": b"Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n",
    "acme-1.0.dist-info/WHEEL": b"Wheel-Version: 1.0\n",
}


@pytest.fixture
def index(machine, shop, server):
    """An index with acme's wheel. Whatever is meant for any other goes to a proxy that refuses it."""
    wheel = shop.build(more=METADATA, file="acme-1.0-py3-none-any.whl", url=None)

    def page_or_file(handler):
        if handler.data is None:
            return handler.reply(body=f'<a href="/{wheel.name}">x</a>'.encode(), Content_Type="text/html")
        return handler.serve()

    server.always = page_or_file
    machine.set(**dict.fromkeys(name for name in machine.env if name.upper().startswith(("PIP_", "UV_", "HTTP"))))
    with refusing() as firewall:
        machine.set(https_proxy=f"http://127.0.0.1:{firewall.getsockname()[1]}", HOME=machine.folder, NO_PROXY=None)
        machine.set(PIP_CONFIG_FILE=os.devnull, PIP_RETRIES=0, XDG_CONFIG_DIRS=machine.folder / "system")
        yield f"{server.url}/simple"


def behind_a_password(server, password):
    serve, expected = server.always, "Basic " + base64.b64encode(password).decode()
    server.always = lambda handler: (
        serve(handler) if handler.headers["Authorization"] == expected else handler.reply(401)
    )


def test_keyring_is_asked(machine, server, index, tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys/vault.py").write_text(
        "from keyring import backend, credentials\n"
        "class Vault(backend.KeyringBackend):\n"
        "    priority, get_password, set_password = 9, None, None\n"
        "    def get_credential(self, *_): return credentials.SimpleCredential('me', 'word')\n"
    )
    behind_a_password(server, b"me:word")
    machine.run("load", "acme", PIP_INDEX_URL=index, PYTHONPATH=tmp_path / "keys", PYTHON_KEYRING_BACKEND="vault.Vault")


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (401, "HTTP 401 Unauthorized; give credentials"),
        (403, "HTTP 403 Forbidden"),
        (503, "HTTP 503"),
        (404, "does not offer acme==1.0"),
    ],
)
def test_an_indexs_true_answer(machine, server, index, status, words):
    server.always = lambda handler: handler.reply(status)
    assert words in machine.error("load", "acme", code="unavailable", PIP_INDEX_URL=index, timeout=60)


@pytest.mark.parametrize("status", [403, 404])
def test_a_file_that_is_listed_and_then_refused(machine, server, index, status):
    server.script, server.always = [server.always], lambda handler: handler.reply(status)
    assert f"HTTP {status}" in machine.error("load", "acme", code="unavailable", PIP_INDEX_URL=index)


def test_no_require_hashes_in_pips_configuration(machine, index, tmp_path):
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {index}\nno-require-hashes = true\n")
    machine.run("load", "acme", PIP_CONFIG_FILE=tmp_path / "pip.conf")


def test_uvs_index_where_pip_has_none(machine, server, index):
    assert "cannot be reached" in machine.error("fetch", "acme", code="unavailable")
    (machine.work / "pyproject.toml").write_text(
        f'[[tool.uv.index]]\nname = "our-own"\nurl = "{index}"\ndefault = true'
    )
    behind_a_password(server, b"me:a@ b")
    assert "401" in machine.error("fetch", "acme", code="unavailable")
    machine.run("fetch", "acme", UV_INDEX_OUR_OWN_USERNAME="me", UV_INDEX_OUR_OWN_PASSWORD="a@ b")


def test_pips_own_index_beats_uvs(machine, server, index, tmp_path):
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {index}\n")
    machine.run("fetch", "acme", PIP_CONFIG_FILE=tmp_path / "pip.conf", UV_DEFAULT_INDEX=f"{server.url}/uvs")
    assert not any("uvs" in request.path for request in server.requests)


def test_uvs_settings_that_cannot_be_read_are_named(machine, index):
    (machine.work / "uv.toml").write_text("index-url = ")
    assert "uv.toml cannot be read" in machine.error("fetch", "acme", code="unavailable")
    machine.run("fetch", "acme", PIP_INDEX_URL=index)


@pytest.mark.parametrize(
    ("files", "variables", "options"),
    [
        ({"user/uv/uv.toml": 'index-url = "http://u"'}, {}, ["--index-url=http://u"]),
        ({"system/uv/uv.toml": '[pip]\nindex-url = "http://s"'}, {}, ["--index-url=http://s"]),
        (
            {"user/uv/uv.toml": 'index-url = "http://u"', "uv.toml": 'index-url = "http://p"'},
            {},
            ["--index-url=http://p"],
        ),
        ({"uv.toml": 'index-url = "http://p"'}, {"UV_INDEX_URL": "http://v"}, ["--index-url=http://v"]),
        ({"uv.toml": 'index-url = "http://p"', "a/pyproject.toml": "[project]"}, {}, ["--index-url=http://p"]),
        ({"uv.toml": 'index-url = "http://p"'}, {"UV_NO_CONFIG": "1"}, []),
        ({"uv.toml": '[[index]]\nurl = "http://p"\nexplicit = true'}, {}, []),
        ({}, {"UV_INDEX": "x=http://a http://b"}, ["--extra-index-url=http://a", "--extra-index-url=http://b"]),
        ({"uv.toml": 'no-index = true\nfind-links = ["/wheels"]'}, {}, ["--find-links=file:///wheels", "--no-index"]),
    ],
)
def test_where_uv_keeps_its_settings(tmp_path, monkeypatch, files, variables, options):
    for name, text in (files | {"a/empty": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "system/uv").mkdir(parents=True, exist_ok=True)
    (tmp_path / "system/uv/uv.toml").touch()  # so that this machine's own uv.toml is not read
    folders = {"XDG_CONFIG_HOME": str(tmp_path / "user"), "XDG_CONFIG_DIRS": str(tmp_path / "system")}
    monkeypatch.setattr(os, "environ", folders | variables)
    monkeypatch.chdir(tmp_path / "a")
    assert uv_settings.pip_options() == options


PROJECT = '[project]\nname = "{}"\nversion = "1"\n'


@pytest.mark.parametrize(
    ("workspace", "member", "folder", "variables"),
    [
        ('members = ["libs/*"]', "pyproject.toml", "libs/a", {}),
        ('members = ["libs/*"]', "uv.toml", "libs/a/src", {}),
        ('members = ["./libs/a/"]', "pyproject.toml", "libs/a/src", {}),
        ('members = ["**/a"]', "pyproject.toml", "libs/a", {}),
        ('members = ["libs/*"]\nexclude = ["libs/a"]', "pyproject.toml", "libs/a", {}),
        ('members = ["libs/*"]\nexclude = ["l*"]', "pyproject.toml", "libs/a", {}),
        ('members = ["*"]\nexclude = ["libs"]', "pyproject.toml", "libs/a", {}),
        ('members = ["other"]', "pyproject.toml", "libs/a", {}),
        ("members = []", "src/uv.toml", "libs/a/src", {}),
        ("members = []", "pyproject.toml", ".", {"UV_PROJECT": "libs/a"}),
        ("members = []", "pyproject.toml", ".", {"UV_WORKING_DIR": "libs", "UV_PROJECT": "a"}),
    ],
)
def test_a_workspaces_settings_are_those_that_uv_itself_takes(
    tmp_path, monkeypatch, workspace, member, folder, variables
):
    (tmp_path / "libs/a/src").mkdir(parents=True)
    root = f'[tool.uv]\nindex-url = "http://127.0.0.1/root"\n[tool.uv.workspace]\n{workspace}'
    (tmp_path / "pyproject.toml").write_text(root)
    (tmp_path / "libs/a/pyproject.toml").write_text(PROJECT.format("a"))
    with open(tmp_path / "libs/a" / member, "a") as file:
        file.write("[tool.uv]\n" * member.startswith("pyproject") + 'index-url = "http://127.0.0.1/member"')
    variables = variables | {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path)}
    command = [find_uv_bin(), "pip", "install", "--offline", "--show-settings", "acme"]
    shown = subprocess.run(command, env=variables, cwd=tmp_path / folder, capture_output=True, text=True, check=True)
    uvs_own = re.findall(r"http://127.0.0.1/\w+", shown.stdout)[:1]
    monkeypatch.setattr(os, "environ", variables), monkeypatch.chdir(tmp_path / folder)
    assert uvs_own and uv_settings.pip_options()[:1] == [f"--index-url={uvs_own[0]}"]


def test_the_systems_certificate_authorities(machine, shop, tmp_path):
    shop.build()
    for name in ("ours", "other"):
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        machine.execute("openssl", *request, *files, "-addext", "subjectAltName=IP:127.0.0.1")
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "ours.pem", tmp_path / "ours.key")
    with Server(shop.folder, tls) as server:
        machine.set(FLAVORMAN_MIRROR=server.url, REQUESTS_CA_BUNDLE=None, CURL_CA_BUNDLE=None)
        for variables in (
            {"SSL_CERT_FILE": tmp_path / "other.pem"},
            {"SSL_CERT_FILE": tmp_path / "ours.pem", "REQUESTS_CA_BUNDLE": tmp_path / "other.pem"},
        ):
            assert "certificate was not accepted" in machine.error("load", "acme", code="unavailable", **variables)
        machine.run("load", "acme", SSL_CERT_FILE=tmp_path / "ours.pem")


def test_a_file_url_that_names_a_host(machine, shop):
    shop.build()
    elsewhere = f"file://fileserver{shop.folder}"
    assert f"//fileserver{shop.folder}" in machine.error("load", "acme", code="unavailable", FLAVORMAN_MIRROR=elsewhere)
    machine.run("load", "acme", FLAVORMAN_MIRROR=f"file://localhost{shop.folder}")


@pytest.mark.parametrize("form", [email.utils.formatdate, lambda when: time.asctime(time.gmtime(when))])
def test_a_retry_after_date_is_in_utc(machine, shop, server, form):
    shop.build()
    server.script = [lambda handler: handler.reply(503, Retry_After=form(time.time() + 1))]
    machine.run("load", "acme", FLAVORMAN_MIRROR=server.url, TZ="XXX8")


def test_headers_that_drip(machine, shop, server):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Wait: ")
        while not server.closing.wait(0.1):
            handler.wfile.write(b".")

    shop.build()
    server.always = drip
    machine.set(FLAVORMAN_MIRROR=server.url, FLAVORMAN_NETWORK_TIMEOUT=0.5)
    assert "had not begun after 2 s" in machine.error("fetch", "acme", code="unavailable", timeout=30)


@pytest.mark.parametrize(
    "mirror",
    [
        *(f"http://me:SECRET{sign}SECRET@{{}}/m" for sign in (" ", ",", "/", "?", "#", "@", "'", "[", "/,")),
        *("http://SECRET@{}/m", "http://{}/m?SECRET", "http://{}/m?a=SECRET,SECRET", "http://{}/m?a=b@c&d=SECRET"),
        *(
            "http://{}/m#SECRET",
            "ftp://me:SECRET@{}/m",
            "me:SECRET@{}/m",
            "http:/me:SECRET@{}/m",
            "SECRET@{}/m",
            "//me:SECRET@{}/m",
        ),
    ],
)
def test_no_form_of_credentials_is_shown(machine, shop, server, mirror):
    shop.build()
    server.script, server.always = [lambda handler: handler.reply(503)], lambda handler: Handler.reply(handler, 401)
    machine.set(FLAVORMAN_MIRROR=mirror.format(f"127.0.0.1:{server.server_port}"))
    result = machine.run("-v", "doctor", "acme", status=1)
    assert "FLAVORMAN_MIRROR=" in result.stdout and "SECRET" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    "entries",
    [["http://a:80", "http://u:p@b", "/c", "d"], ["http://u:p,q@a/m?x=1,2", "/b"], ["http://a?x", " b", "C:\\d"]],
)
def test_lists_of_mirrors(entries):
    assert split_at_commas(",".join(entries)) == entries


@pytest.mark.parametrize("words", [["inspect"], ["list", "--manifest"], ["resolve", "xgboost", "--host"]])
def test_a_url_in_place_of_a_path(machine, server, words):
    assert "SECRET" not in machine.run(*words, server.url.replace("//", "//me:SECRET@"), status=1).stderr
