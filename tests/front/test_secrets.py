"""No password or token is printed or stored, whatever it holds and wherever it was put."""

import base64
import hashlib
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from flavorman._ground.base import urls
from flavorman._ground.base.words import printable

PASSWORDS = ["SECRET/SECRET", "SECRET,SECRET", "123/SECRET,/SECRET", "SECRET@SECRET:SECRET", "SECRET SECRET?#SECRET"]


def with_password(url, password):
    return url.replace("//", f"//me:{password}@", 1)


def nothing_is_stored(machine):
    files = [path for folder in (machine.cache, machine.work) for path in folder.rglob("*") if path.is_file()]
    return not any(b"SECRET" in path.read_bytes() for path in files)


@pytest.mark.parametrize("password", PASSWORDS)
def test_a_mirrors_password_may_hold_anything(machine, shop, server, password):
    shop.build()
    machine.set(FLAVORMAN_MIRROR=f"/no/such,{with_password(server.url, password)},/nor/this")
    result = machine.run("-v", "doctor", "acme")
    assert (
        server.requests[-1].headers["Authorization"] == "Basic " + base64.b64encode(f"me:{password}".encode()).decode()
    )
    assert "SECRET" not in machine.run("doctor", "--json").stdout
    assert "/nor/this" in result.stdout and "SECRET" not in result.stdout + result.stderr and nothing_is_stored(machine)


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize(
    "variable", ["ACME_LIBRARY_PATH", "FLAVORMAN_MANIFEST_PATH", "FLAVORMAN_LOCK", "FLAVORMAN_CACHE_DIR"]
)
def test_a_url_where_a_path_belongs(machine, shop, variable, password):
    shop.build()
    machine.set(**{variable: with_password("https://files.example.org/acme.zip?token=SECRET", password)})
    for words in (["-v", "load", "acme", "--json"], ["doctor", "acme"], ["resolve", "acme"]):
        result = machine.run(*words, status=1)
        assert "SECRET" not in result.stdout + result.stderr and "URL" in result.stdout + result.stderr


@pytest.mark.parametrize(
    "url",
    [
        "https://me:SECRET@example.org/a.zip",
        "oci://me:SECRET@nexus/a",
        "me:SECRET@nexus/a.so",
        "/x,https://me:SECRET@a.org",
    ],
)
def test_a_url_after_a_path_that_serves(machine, shop, url):
    shop.build()
    machine.set(ACME_LIBRARY_PATH=f"{shop.engine()}:{url}", FLAVORMAN_SHARED_CACHE=url)
    assert "SECRET" not in machine.run("env", "acme").stdout + machine.run("doctor", "--json").stdout


def test_an_exception_and_the_log_of_a_python_program(machine, shop, server):
    shop.build(url=with_password(server.url, PASSWORDS[0]) + "/absent.zip?key=SECRET")
    script = """
        import logging, sys
        logging.basicConfig(level="DEBUG", stream=sys.stdout)
        import flavorman
        try: flavorman.load("acme")
        except flavorman.FlavormanError as error: print(repr(error), error, vars(error))"""
    printed = machine.python(script).stdout
    assert "fetching acme-1.0-cpu.zip from http://127.0.0.1" in printed and "404" in printed and "SECRET" not in printed


def test_a_manifests_url_is_not_repeated_by_env_a_lock_or_a_mirror(machine, shop, server):
    shop.build(file="acme-1.0-h0_0.conda", channel="https://me:SECRET@example.org/t/SECRET-SECRET/ours")
    digest = hashlib.sha256(shop.manifest.read_bytes()).hexdigest()
    given = ["acme", "--manifest", f"{with_password(server.url, PASSWORDS[2])}/acme.toml#sha256={digest}"]
    results = [machine.run(*words, *given) for words in (["env"], ["list"], ["lock"], ["fetch", "--to", "by-url"])]
    results.append(machine.run("fetch", "acme", "--to", "by-path"))
    assert not any("SECRET" in result.stdout + result.stderr for result in results) and digest in results[0].stdout
    assert not any(b"SECRET" in path.read_bytes() for path in machine.work.rglob("*") if path.is_file())


@pytest.mark.parametrize("credentials", ["john.doe:1234/SECRET", "me:p@ss.word/SECRET"])
def test_a_url_that_can_be_read_in_two_ways_is_not_locked_or_shown(machine, shop, credentials):
    shop.build(url=(url := f"https://{credentials}@example.org/acme.zip"))
    assert "%2F" in machine.error("lock", "acme", code="bad-manifest") and nothing_is_stored(machine)
    shown = machine.run("doctor", FLAVORMAN_MIRROR=url.replace("SECRET", "SECRET,SECRET"), FLAVORMAN_SHARED_CACHE=url)
    assert "SECRET" not in shown.stdout


def test_wrong_usage_does_not_repeat_a_password(machine):
    assert "SECRET" not in machine.run("detect", "https://me:SECRET@example.org", status=2).stderr


@given(st.text("S/,@:?#% '\"[]\\é1", min_size=1, max_size=12), st.sampled_from(["example.org/m", "localhost:80"]))
def test_any_password_is_one_entry_and_is_hidden(password, place):
    entries = urls.split_at_commas(f"/a,https://me:{password}@{place},https://other.org/b")
    assert len(entries) == 3
    assume(not re.match(r"1+[/?#]", password))  # which makes a valid URL with the host `me`
    assert printable(f"from {urls.well_formed(entries[1])}: no") == f"from https://{place}: no"
    assert urls.without_secrets(entries[1]) == f"https://{place}"


@pytest.mark.parametrize(
    "text",
    [
        "/home/me@corp.com/cache:/data/run:1/what?/x",
        "train.txt?format=libsvm",
        "from https://example.org:8080/a: refused; write to me@example.org",
        "from http://mirror:8080: refused; write to me@example.org",
        f"https://example.org/acme.toml#sha256={'0' * 64}",
    ],
)
def test_text_with_no_secret_is_left_as_it_is(text):
    assert printable(text) == text


@pytest.mark.parametrize(
    "url", ["https://example.org/me@corp.com/m", "https://nexus/repo/pkg@v1.x/a.zip", "http://[::1]/a@b.c"]
)
def test_an_at_sign_in_a_path_is_not_taken_for_credentials(url):
    assert urls.well_formed(url) == urls.without_secrets(url) == url


@pytest.mark.parametrize("url", ["http://nexus:8081/repo/team@corp.com/m", "http://me:pw@nexus.org/team@corp.com/m"])
def test_a_valid_url_keeps_its_host(url):
    assert urls.well_formed(url) == url
