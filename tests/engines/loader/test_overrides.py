"""Tests custom builds, which <ENGINE>_LIBRARY_PATH or LIBRARY_PATH leads to."""

import shutil

import pytest
from make import ACME
from support.machine import codes, warning
from support.shop import at_load, gpu_code


@pytest.fixture(autouse=True)
def published(shop):
    shop.build("cpu")
    shop.build("cu124", sass=["sm_80"])


@pytest.mark.parametrize(
    ("inside", "named"),
    [
        ("mine.so", "mine.so"),
        ("libacme.so", "."),
        ("libacme.so.3", "."),
        ("lib/libacme.so", "."),
        ("lib64/libacme.so", "."),
        ("build/libacme.so", "."),
    ],
)
def test_what_the_variable_may_name(machine, shop, inside, named):
    library = shop.engine(inside, version="3.1")
    value = f"/no/such/folder:{library.parents[inside.count('/')] / named}"
    report = machine.json("load", "acme", ACME_LIBRARY_PATH=value, ACME_FLAVOR="cu124")
    assert [report[key] for key in ("path", "version", "flavor", "source")] == [
        str(library),
        "3.1",
        "custom",
        "ACME_LIBRARY_PATH",
    ]
    assert machine.entries() == []


def test_a_nightly_wheel(machine, shop):
    wheel = shop.pack("acme-2.dev1-py3-none-any.whl", {"acme/libacme.so": shop.engine(version="2.0.dev1")})
    report = machine.json("load", "acme", ACME_LIBRARY_PATH=wheel, FLAVORMAN_OFFLINE=1, FLAVORMAN_MIRROR="/nowhere")
    assert (report["version"], report["source"]) == ("2.0.dev1", "ACME_LIBRARY_PATH")


def test_a_trees_own_headers_are_bound(machine, shop):
    library = shop.engine("build/libacme.so", source="int acme_novel(void) { return 9; }")
    (library.parents[1] / "include").mkdir()
    (library.parents[1] / "include/acme.h").write_text((ACME / "acme.h").read_text() + "int acme_novel(void);")
    assert machine.value("show(flavorman.load('acme').lib.acme_novel())", ACME_LIBRARY_PATH=library.parents[1]) == 9


def test_a_bad_override_is_an_error_that_names_the_variable(machine, shop, tmp_path):
    foreign = bytearray(shop.engine().read_bytes())
    foreign[18] = 183 + 62 - foreign[18]
    (tmp_path / "foreign.so").write_bytes(foreign)
    (tmp_path / "text.so").write_text("not a library")
    (tmp_path / "short.whl").write_bytes(b"PK\3\4")
    for value, words in [
        (tmp_path / "absent", "does not exist"),
        (machine.work, "holds none"),
        (tmp_path / "text.so", "not a shared library"),
        (tmp_path / "short.whl", "not a complete zip"),
        (tmp_path / "foreign.so", "It is built for Linux on"),
        (shop.engine(links=[shop.library("libgone.so.4")]), "Missing: libgone.so.4"),
        (shop.engine(source=at_load("abort()")), "Aborted"),
        (shop.library("libother.so"), "acme_version"),
    ]:
        message = machine.error("load", "acme", code="bad-override", ACME_LIBRARY_PATH=value)
        assert "ACME_LIBRARY_PATH" in message and words in message


def test_the_request_holds_for_an_override(machine, shop, driver):
    driver("cu124/sm_80")
    machine.set(ACME_LIBRARY_PATH=shop.engine(version="3.1"))
    assert "3.1, is outside <2" in machine.error("load", "acme<2", code="bad-override")
    assert "CPU-only" in machine.error("load", "acme", "--require-gpu", code="gpu-required")
    assert machine.json("resolve", "acme")["override"]["variable"] == "ACME_LIBRARY_PATH"
    assert "ACME_LIBRARY_PATH" in machine.run("resolve", "acme").stdout


@pytest.mark.parametrize(
    ("source", "gpus", "code", "words"),
    [
        ("", [], "cpu-fallback", "CPU-only build. Unset ACME_LIBRARY_PATH to get 1.0 cu124"),
        (gpu_code(sass=[70]), [], "cpu-fallback", "none of which runs on this machine's sm_80"),
        (gpu_code(sass=[80, 90], ptx=[90], isa=(9, 0)), [], "cpu-fallback", "needs driver 580"),
        (gpu_code(sass=[90]), [1], "gpu-left-out", "GPU 0"),
        (gpu_code(ptx=[75]), [0, 1], "ptx-jit", "compiles its portable code (PTX)"),
    ],
    ids=["cpu", "no code", "too new", "one of two", "ptx"],
)
def test_what_a_custom_build_can_do_with_the_gpus(machine, shop, driver, source, gpus, code, words):
    driver("cu124/sm_80,sm_90")
    report = machine.json("load", "acme", ACME_LIBRARY_PATH=shop.engine(source=source))
    assert (report["gpus"], codes(report)) == (gpus, [code])
    assert words in warning(report, code)


def test_library_path_counts_only_for_a_direct_hit_with_no_flavor(machine, shop):
    library = shop.engine("lib/libacme.so")
    assert machine.json("load", "acme", LIBRARY_PATH=library.parent)["source"] == "LIBRARY_PATH"
    for report in (
        machine.json("load", "acme", LIBRARY_PATH=library.parents[1]),
        machine.json("load", "acme", LIBRARY_PATH=library.parent, ACME_FLAVOR="cpu"),
    ):
        assert (report["source"], report["warnings"]) == ("cache", [])


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"source": at_load("abort()")}, "Aborted"), ({"version": "3.0"}, "outside <2"), ({}, "covers fewer GPUs")],
)
def test_a_worse_hit_on_library_path_is_passed_over(machine, shop, driver, keys, words):
    driver("cu124/sm_80")
    report = machine.json("load", "acme<2", LIBRARY_PATH=shop.engine(**keys).parent)
    assert (report["flavor"], codes(report)) == ("cu124", ["override-skipped"])
    assert words in warning(report, "override-skipped")


def test_a_copy_that_is_already_loaded(machine, shop):
    machine.python("import flavorman; flavorman.load('acme')")
    library = shop.engine(version="3.1")
    script = f"""
        import ctypes, os; ctypes.CDLL({str(library)!r})
        try:
            acme = flavorman.load("acme", version=os.environ.get("WANTED"))
            show([acme.source, acme.flavor, acme.path])
        except flavorman.FlavormanError as error:
            show([error.code, {str(library)!r} in error.message])"""
    assert (
        machine.value(script)
        == machine.value(script, ACME_LIBRARY_PATH=library.parent)
        == ["process", "custom", str(library)]
    )
    other = shutil.copy(library, machine.work)
    for variables in (
        {"WANTED": "<2"},
        {"FLAVORMAN_REQUIRE_GPU": 1},
        {"ACME_FLAVOR": "cu124"},
        {"ACME_LIBRARY_PATH": other},
    ):
        assert machine.value(script, **variables) == ["already-loaded", True]


def test_a_custom_build_gets_cuda_libraries_that_no_published_build_needs(machine, shop, driver):
    driver("cu124/sm_80")
    cudart = shop.library("libcudart.so.12")
    custom = shop.engine(source=gpu_code(sass=[80]), links=[cudart])
    machine.set(ACME_LIBRARY_PATH=custom, CUDA_HOME=cudart.parent, FLAVORMAN_OFFLINE=1)
    assert machine.json("load", "acme")["gpus"] == [0]
