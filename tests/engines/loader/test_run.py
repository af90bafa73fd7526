"""`run` starts the build's own program, with what the engine needs and nothing else."""

import json
import os
import shutil
import sys

import pytest
from support.machine import COMMAND

OWN_LOADER = [
    sys.executable,
    "-c",
    "import ctypes, os; print(ctypes.CDLL(os.environ['ACME_LIBRARY_PATH']).acme_check())",
]


def script(path, says):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {says}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def program(machine, shop, tmp_path):
    """The build has acme-cli, in a zip that has no permissions; the system has an older one, and acme-old."""
    shop.build(more={"bin/acme-cli": script(shop.scratch() / "acme-cli", "of the build")}, programs=["bin/acme-*"])
    for name in ("acme-cli", "acme-old", "tool"):
        script(tmp_path / "system" / name, "of the system")
    machine.set(PATH=f"{tmp_path}/system:{machine.env['PATH']}")
    return lambda *command, **options: machine.run("run", "acme", "--", *command, **options)


@pytest.mark.parametrize("variable", ["FLAVORMAN_CACHE_DIR", "FLAVORMAN_SHARED_CACHE"])
@pytest.mark.parametrize("command", [["acme-cli"], ["sh", "-c", "acme-cli"]], ids=["itself", "through a shell"])
def test_a_copy_of_the_cache_that_has_lost_its_permissions(machine, shop, program, tmp_path, variable, command):
    assert program(*command).stdout == "of the build\n"
    copy = shutil.copytree(machine.cache, tmp_path / "copy", copy_function=shutil.copyfile)
    shutil.rmtree(machine.cache), os.remove(shop.folder / "acme-1.0-cpu.zip")
    assert program(*command, **{variable: copy}).stdout == "of the build\n"
    assert os.access(next(copy.rglob("acme-cli")), os.X_OK) == (variable == "FLAVORMAN_CACHE_DIR")


def test_a_cache_whose_name_cannot_be_on_path(machine, program, tmp_path):
    assert program("sh", "-c", "acme-cli", FLAVORMAN_CACHE_DIR=tmp_path / "12:30").stdout == "of the build\n"


def test_a_custom_builds_program_that_may_not_be_executed_is_not_replaced_by_another(shop, program):
    library = shop.engine("lib/libacme.so")
    script(library.parents[1] / "bin/acme-cli", "custom").chmod(0o644)
    result = program("acme-cli", ACME_LIBRARY_PATH=library, status=126)
    assert result.stdout == "" and "chmod +x" in result.stderr


def test_a_program_that_the_build_lacks_is_not_replaced_by_another(program, tmp_path):
    assert "no such program" in program("acme-old", status=127).stderr
    assert program("tool").stdout == program(tmp_path / "system/acme-old").stdout == "of the system\n"


@pytest.mark.parametrize("flags", [[], ["-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib"]], ids=["no path", "RUNPATH"])
def test_a_program_gets_the_library_that_load_opens(machine, shop, flags):
    (source := shop.scratch() / "main.c").write_text(
        "int puts(); char *acme_version(); int main() { puts(acme_version()); }"
    )
    machine.execute("cc", "-w", source, shop.engine(), *flags, "-o", program := source.with_name("acme-cli"))
    shop.build(more={"bin/acme-cli": program}, programs=["bin/acme-*"])
    stale = shop.engine(version="0.1")
    assert machine.run("run", "acme", "--", "acme-cli", LD_LIBRARY_PATH=stale.parent).stdout == "1.0\n"


def test_a_prefix_does_not_hide_the_users_programs_and_libraries(machine, shop, program):
    dependency = shop.library("libdep.so.1")
    library = shop.engine("lib/libacme.so", links=[dependency])
    shutil.copy(dependency, library.parent), shutil.copy(shop.library("libstranger.so.1"), library.parent)
    for name in ("acme-cli", "tool"):
        script(library.parents[1] / "bin" / name, "of the prefix")
    machine.set(ACME_LIBRARY_PATH=library.parents[1])
    assert program("sh", "-c", "acme-cli; tool").stdout == "of the prefix\nof the system\n"
    assert program(*OWN_LOADER).stdout == "0\n"
    program(
        sys.executable, "-c", "import ctypes\ntry: ctypes.CDLL('libstranger.so.1')\nexcept OSError: exit(7)", status=7
    )


@pytest.fixture
def runtime_without_a_link(shop):
    """conda keeps the link under a library's soname in another package."""
    dependency = shop.library("libdep.so.1")
    archive = shop.pack("libdep-1.0-h0_0.conda", {"lib/libdep.so.1.0.0": dependency})
    shop.enter("runtime", archive, provides=["lib/libdep.so.1.0.0"], channel="conda-forge")
    shop.build(links=[dependency], needs=["libdep.so.1"])


def test_a_runtime_with_no_link_under_its_soname(machine, runtime_without_a_link):
    assert machine.run("run", "acme", "--", *OWN_LOADER).stdout == "0\n"
    once = machine.json("env", "acme")["variables"]
    assert machine.json("env", "acme", **once)["variables"] == once
    machine.run("cache", "prune", "--all")
    assert list((machine.cache / "v1/links").iterdir()) == []


def test_so_too_from_a_cache_that_cannot_be_written(machine, runtime_without_a_link, unshare):
    machine.run("fetch", "acme")
    read_only = [*unshare, "sh", "-ec", f'mount --bind -o ro {machine.cache} {machine.cache}; exec "$@"', "-"]
    assert machine.execute(*read_only, *COMMAND, "run", "acme", "--", *OWN_LOADER).stdout == "0\n"


def test_a_library_that_only_flavormans_own_python_finds(machine, shop, tmp_path):
    """This imitates conda's Python, which finds its own libgomp where no other program does."""
    dependency = shop.library("libdep.so.1")
    shop.build(links=[dependency], needs=["libdep.so.1"])
    start = (
        f"import ctypes, runpy; ctypes.CDLL({str(dependency)!r}); runpy.run_module('flavorman', run_name='__main__')"
    )
    assert machine.execute(sys.executable, "-c", start, "run", "acme", "--", *OWN_LOADER).stdout == "0\n"


def test_the_program_gets_the_users_variables_and_only_the_engines_beside_them(machine, shop):
    """In the C locale, Python sets LC_CTYPE for itself."""
    shop.build()
    machine.set(LANG="C", LC_ALL=None, LC_CTYPE=None)
    entries = machine.run("run", "acme", "--", "env", "-0").stdout.split("\0")[:-1]
    given = dict(entry.split("=", 1) for entry in entries)
    assert json.loads(given.pop("FLAVORMAN_ACME_EXPORTED"))["path"] == given.pop("ACME_LIBRARY_PATH")
    assert given == machine.env
