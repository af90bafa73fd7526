import base64
import gzip
import importlib.metadata
import os
import random
import re
import ssl
import threading
import time
import zipfile

import pytest
from packaging.version import Version
from support.machine import COMMAND, codes, wait_until, warning
from support.server import Handler, Server, refusing
from support.terminal import on_a_terminal

from flavorman._ground.store.transfer import Transfer
from flavorman._ground.store.transports import web


@pytest.fixture
def archive(machine, shop, server):
    machine.set(FLAVORMAN_MIRROR=server.url, FLAVORMAN_NETWORK_TIMEOUT=1)
    return shop.build(more={"padding.bin": random.Random(1).randbytes(300_000)}, file="acme.tar.gz")


def test_only_libraries_headers_and_licences_are_kept(machine, shop):
    extras = [
        "a/__init__.py",
        "a/_c.cpython-312-x86_64-linux-gnu.so",
        "a.libs/libz-1.so.1.2",
        "a.dist-info/RECORD",
        "a.dist-info/licenses/APACHE",
        "LICENSE.txt",
    ]
    shop.build(more=dict.fromkeys(extras, b"x"), file="a-1-py3-none-any.whl")
    machine.run("fetch", "acme")
    root = machine.entries()[0] / "files"
    kept = sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    assert kept == [
        "LICENSE.txt",
        "a.dist-info/licenses/APACHE",
        "a.libs/libz-1.so.1.2",
        "include/acme.h",
        "lib/libacme.so",
    ]


def test_a_cached_build_needs_no_network(machine, server, archive):
    machine.run("load", "acme")
    machine.run("load", "acme==1.0")
    assert len(server.requests) == 1


def test_a_url_with_a_redirect(machine, shop, server):
    shop.build(url=f"{server.url}/old/acme-1.0-cpu.zip")
    server.script = [lambda h: h.reply(302, Location="/new/acme-1.0-cpu.zip")]
    machine.run("load", "acme")
    assert [request.path.split("/")[1] for request in server.requests] == ["old", "new"]


def test_a_dropped_connection_resumes(machine, server, archive):
    server.always = lambda h: h.serve(most=50_000)
    machine.run("load", "acme")
    assert [request.headers["Range"] for request in server.requests][:3] == [None, "bytes=50000-", "bytes=100000-"]


def test_a_stalled_connection_resumes(machine, server, archive):
    server.script = [lambda h: (h.serve(most=50_000), h.stall())]
    machine.run("load", "acme")
    assert server.requests[1].headers["Range"] == "bytes=50000-"


def test_a_server_that_ignores_range(machine, server, archive):
    server.script, server.always = [lambda h: h.serve(most=50_000)], lambda h: h.reply(body=h.data)
    machine.run("load", "acme")
    assert len(server.requests) == 2


@pytest.mark.parametrize("file", ["acme.tar.gz", "acme.zip"])
@pytest.mark.parametrize("wrap", [gzip.compress, bytes], ids=["wrapped", "only labelled"])
def test_content_encoding(machine, shop, server, file, wrap):
    shop.build(file=file)
    server.always = lambda h: h.reply(body=wrap(h.data), Content_Encoding="gzip")
    assert machine.json("load", "acme", FLAVORMAN_MIRROR=server.url)["source"] == "cache"


def test_retry_after_is_honoured(machine, server, archive):
    times = []
    server.script = [lambda h: (times.append(time.monotonic()), h.reply(429, Retry_After="2"))]
    server.always = lambda h: (times.append(time.monotonic()), h.serve())
    machine.run("load", "acme")
    assert times[1] - times[0] >= 2


def endless(handler):
    handler.reply(length=None)
    for _ in range(100_000):
        handler.wfile.write(bytes(10_000))


def drip(handler):
    handler.reply(length=len(handler.data))
    for _ in range(300):
        handler.wfile.write(b"x")
        time.sleep(0.1)


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        (lambda h: h.reply(body=b"<!DOCTYPE html><title>Sign in</title>"), "login page"),
        (lambda h: h.reply(body=h.data[:1000]), "ended after 1000 of"),
        (lambda h: h.reply(body=h.data + b"more"), "bytes long"),
        (endless, "longer than"),
        (drip, "bytes a second"),
        (lambda h: h.reply(body=h.data[:-1] + b"?"), "SHA-256"),
        (lambda h: h.reply(404), "HTTP 404"),
        (lambda h: h.reply(401), ".netrc"),
        (lambda h: h.reply(503), "HTTP 503"),
        (lambda h: h.reply(503, Retry_After="86400"), "not to be contacted for 86400 s"),
        (lambda h: h.reply(302, Location=h.path), "redirects without end"),
        (Handler.stall, "did not answer within 1 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_is_named_and_leaves_nothing(machine, server, archive, behaviour, words):
    server.always = behaviour
    assert words in machine.error("load", "acme", code="unavailable", timeout=60)
    assert len(server.requests) <= 11
    assert machine.entries() == [] and list(machine.cache.glob("v1/tmp/*")) == []


def test_the_next_mirror(machine, shop, server, archive, tmp_path):
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / archive.name).write_bytes(bytes(archive.stat().st_size))
    with refusing() as dead:
        mirrors = (
            f"http://127.0.0.1:{dead.getsockname()[1]}, {tmp_path}/empty,{(tmp_path / 'bad').as_uri()},{server.url}/"
        )
        assert machine.json("load", "acme", FLAVORMAN_MIRROR=mirrors)["warnings"] == []


def test_a_mirror_is_the_only_source(machine, shop, tmp_path):
    shop.build()
    assert str(tmp_path / "empty") in machine.error(
        "load", "acme", code="unavailable", FLAVORMAN_MIRROR=tmp_path / "empty"
    )


def test_a_dead_server_costs_one_wait_and_the_next_start_tries_again(machine, shop, server):
    shop.build(version="1.0")
    for version in ("2.0", "3.0", "4.0"):
        shop.build(version=version, url=f"{server.url}/acme-{version}-cpu.zip")
    server.always = Handler.stall
    report = machine.json("load", "acme", FLAVORMAN_NETWORK_TIMEOUT=0.5)
    assert (report["version"], codes(report)) == ("1.0", ["build-skipped"])
    assert "4.0 cpu" in warning(report, "build-skipped")
    assert {request.path for request in server.requests} == {"/acme-4.0-cpu.zip"}
    server.always = Handler.serve
    assert machine.json("load", "acme", FLAVORMAN_NETWORK_TIMEOUT=0.5)["version"] == "4.0"


def test_credentials_are_sent_but_never_shown_or_stored(machine, server, archive):
    machine.set(FLAVORMAN_MIRROR=server.url.replace("//", "//ann:s3cret%40x@") + "/?token=s3cret")
    server.script = [lambda h: h.reply(403)]
    results = [
        machine.run("-v", "load", "acme", "--json", status=1),
        machine.run("-v", "load", "acme"),
        machine.run("doctor", "acme"),
    ]
    assert server.requests[-1].headers["Authorization"] == "Basic " + base64.b64encode(b"ann:s3cret@x").decode()
    assert server.requests[-1].path == "/acme.tar.gz?token=s3cret"
    assert not any("s3cret" in result.stdout + result.stderr for result in results)
    assert not any(b"s3cret" in path.read_bytes() for path in machine.cache.rglob("*") if path.is_file())


def test_netrc(machine, server, archive, tmp_path):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login bob password word\n")
    machine.run("load", "acme", HOME=tmp_path)
    assert server.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"bob:word").decode()


def test_a_proxy(machine, server, archive):
    with refusing() as origin:
        url = f"http://127.0.0.1:{origin.getsockname()[1]}"
        machine.run("load", "acme", FLAVORMAN_MIRROR=url, http_proxy=server.url, no_proxy=None, NO_PROXY=None)
    assert server.requests[0].path == f"{url}/acme.tar.gz"


def test_a_private_certificate_authority(machine, shop, archive, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=mirror", "-addext", "subjectAltName=IP:127.0.0.1"]
    machine.execute(
        "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject
    )
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with Server(shop.folder, tls) as server:
        machine.set(FLAVORMAN_MIRROR=server.url, FLAVORMAN_NETWORK_TIMEOUT=None)
        assert "REQUESTS_CA_BUNDLE" in machine.error("load", "acme", code="unavailable")
        machine.run("load", "acme", REQUESTS_CA_BUNDLE=certificate)


@pytest.mark.parametrize("second_connection", [Handler.serve, lambda h: h.reply(403)], ids=["allowed", "refused"])
def test_a_large_file_comes_in_two_halves(shop, server, tmp_path, monkeypatch, second_connection):
    monkeypatch.setattr(web, "_SPLIT_ABOVE", 1000)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (shop.folder / "big").write_bytes(data := random.Random(2).randbytes(3_000_000))
    server.script = [Handler.serve, second_connection]
    web.download(f"{server.url}/big", Transfer(str(tmp_path / "big"), len(data), lambda _: None, threading.Event()))
    assert (tmp_path / "big").read_bytes() == data
    assert server.requests[-1].headers["Range"] == "bytes=1500000-"


@pytest.fixture
def wheel(machine, shop):
    """A wheel that only pip's own settings lead to."""
    metadata = {
        "acme-1.0.dist-info/METADATA": b"Metadata-Version: 2.1\nName: acme\nVersion: 1.0\nRequires-Python: <3\n"
    }
    metadata["acme-1.0.dist-info/WHEEL"] = b"Wheel-Version: 1.0\n"
    metadata["padding.bin"] = random.Random(1).randbytes(3_000_000)
    machine.set(PIP_NO_INDEX=1, PIP_FIND_LINKS=shop.folder, PIP_CONFIG_FILE=os.devnull)
    return shop.build(more=metadata, file="acme-1.0-cp38-cp38-manylinux2014_s390x.whl", url=None)


def test_pip_gets_a_wheel_for_any_python_whatever_its_install_settings(machine, wheel, tmp_path):
    (tmp_path / "constraints.txt").write_text("acme==9")
    (machine.work / "pip.py").write_text("raise SystemExit('stray')")
    assert (
        machine.json(
            "load", "acme", PIP_CONSTRAINT=tmp_path / "constraints.txt", PIP_REQUIRE_VIRTUALENV=1, PIP_QUIET=1
        )["version"]
        == "1.0"
    )


def test_the_bar_moves_while_pip_downloads(machine, shop, wheel, server):
    def slowly(handler):
        handler.reply(length=len(handler.data))
        for start in range(0, len(handler.data), 600_000):
            handler.wfile.write(handler.data[start : start + 600_000])
            time.sleep(0.6)

    server.script = [lambda h: h.reply(body=f'<a href="{wheel.name}">x</a>'.encode(), Content_Type="text/html")]
    server.always = slowly
    screen = on_a_terminal(machine, *COMMAND, "load", "acme", PIP_FIND_LINKS=f"{server.url}/", NO_COLOR=1)
    assert len(set(re.findall(r"([0-9.]+)/3.0 MB", screen)) - {"0.0", "3.0"}) >= 3


@pytest.fixture
def large_wheel(machine, shop, wheel, server):
    """A wheel on a page of links, whose library is large enough to be inflated early."""
    shop.document["build"].clear()
    members = {name: zipfile.ZipFile(wheel).read(name) for name in zipfile.ZipFile(wheel).namelist()}
    members["lib/libacme.so"] += random.Random(2).randbytes(2_000_000)
    shop.build(archive=shop.pack(wheel.name, members), url=None)
    server.script = [lambda h: h.reply(body=f'<a href="{wheel.name}">x</a>'.encode(), Content_Type="text/html")]
    machine.set(PIP_FIND_LINKS=f"{server.url}/")
    return wheel


def test_a_wheel_is_inflated_while_pip_still_gets_it(machine, large_wheel, server):
    def once_its_library_is_inflated(handler):
        handler.reply(length=len(handler.data))
        handler.wfile.write(handler.data[:-100_000])
        wait_until(lambda: any(path.stat().st_size > 2_000_000 for path in machine.cache.rglob("member-*")), 20)
        handler.wfile.write(handler.data[-100_000:])

    server.always = once_its_library_is_inflated
    assert machine.json("load", "acme", PIP_RESUME_RETRIES=0)["version"] == "1.0"
    assert (len(server.requests), list(machine.cache.glob("v1/tmp/*"))) == (2, [])


@pytest.mark.skipif(Version(importlib.metadata.version("pip")) < Version("25.1"), reason="this pip does not resume")
@pytest.mark.parametrize("ranges", [True, False])
def test_pip_takes_up_a_dropped_download_again(machine, large_wheel, server, ranges):
    def dropped(handler):
        handler.serve(most=3_000_000)
        time.sleep(0.5)

    server.script += [dropped, Handler.serve if ranges else lambda handler: handler.reply(body=handler.data)]
    assert machine.json("load", "acme", PIP_RESUME_RETRIES=2)["version"] == "1.0"


def test_wrong_bytes_that_come_once_through_pip_do_not_fail_the_start(machine, large_wheel, server):
    (page,) = server.script
    server.script += [lambda handler: handler.reply(body=b"x" + handler.data[1:]), page]
    assert machine.json("load", "acme")["version"] == "1.0"


@pytest.mark.parametrize(
    "harm", [lambda data: data[:-1] + b"x", lambda data: data[:-9], lambda data: data + bytes(9)], ids=range(3)
)
def test_another_wheel_from_an_index_never_enters_the_cache(machine, large_wheel, server, harm):
    server.always = lambda handler: handler.reply(body=harm(handler.data))
    assert re.search("SHA-256|longer than", machine.error("load", "acme", code="unavailable"))
    assert (machine.entries(), list(machine.cache.glob("v1/tmp/*"))) == ([], [])


def test_pips_failures_in_plain_words(machine, wheel, server):
    assert "does not offer acme==1.0" in machine.error("load", "acme", code="unavailable", PIP_FIND_LINKS=machine.work)
    with refusing() as dead:
        index = {
            "PIP_INDEX_URL": f"http://me:s3cret@127.0.0.1:{dead.getsockname()[1]}/",
            "PIP_RETRIES": 1,
            "PIP_EXTRA_INDEX_URL": None,
        }
        message = machine.error("load", "acme", code="unavailable", PIP_NO_INDEX=None, PIP_FIND_LINKS=None, **index)
    assert "cannot be reached" in message and "s3cret" not in message
    wheel.write_bytes(wheel.read_bytes() + b" ")
    assert "another SHA-256" in machine.error("load", "acme", code="unavailable")
