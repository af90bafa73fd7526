"""`load`, `resolve`, `fetch` and `doctor` agree about one engine on one machine."""

import json
import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from make import build_driver
from support.machine import COMMAND, Machine
from support.shop import Shop, gpu_code

HOSTS = ["cu124/sm_80", "cu124/sm_61", "cu118/sm_80", "cu124/sm_61,sm_80"]
CUSTOM = ["cpu", "gpu", "nowhere"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("world") / "shop")
    helper, cudnn = shop.library("libhelper.so.3"), shop.library("libcudnn.so.9")
    shop.runtime("helper.zip", helper)
    shop.runtime("cudnn.zip", cudnn, cuda="12.9")
    shop.build("cpu", "2.0", links=[helper], needs=[helper.name])
    shop.build("cu124", "2.0", links=[helper, cudnn], needs=[helper.name, cudnn.name], sass=["sm_80"])
    shop.build("cu118", "1.0", sass=["sm_60"])
    folders = {host: build_driver(shop.scratch(), host) for host in HOSTS}
    folders["cpu"] = shop.engine(version="2.0", links=[helper]).parent
    folders["gpu"] = shop.engine(version="2.0", links=[cudnn], source=gpu_code(sass=[80], ptx=[80])).parent
    return shop, folders | {"nowhere": shop.scratch(), "helper": helper.parent, "cudnn": cudnn.parent}


def report(machine, *words, **variables):
    with machine.start(*COMMAND, *words, "--json", **variables) as process:
        output, errors = process.communicate(timeout=120)
    document = json.loads(output)
    assert process.returncode == ("error" in document) and "Traceback" not in errors
    return document


def maybe(values):
    return st.none() | st.sampled_from(values)


@settings(max_examples=int(os.environ.get("SEEDS", 10)))
@given(
    host=maybe(HOSTS),
    installed=st.sets(st.sampled_from(["helper", "cudnn"])),
    override=st.none() | maybe(CUSTOM),
    on_library_path=maybe(CUSTOM),
    flags=st.sampled_from([(), (), ("--require-gpu",), ("--flavor", "cpu")]),
)
@example("cu124/sm_80", set(), "gpu", None, ())
@example("cu124/sm_80", set(), None, "cpu", ())
@example("cu118/sm_80", set(), None, "cpu", ())
def test_the_commands_agree(world, tmp_path_factory, host, installed, override, on_library_path, flags):
    shop, folders = world
    machine = Machine(tmp_path_factory.mktemp("machine")).set(
        FLAVORMAN_MANIFEST_PATH=shop.folder,
        LD_LIBRARY_PATH=":".join(str(folders[name]) for name in [host, *installed] if name) or None,
        CUDA_VISIBLE_DEVICES=None if host else "-1",
        ACME_LIBRARY_PATH=folders.get(override),
        LIBRARY_PATH=folders.get(on_library_path),
    )
    resolved = report(machine, "resolve", "acme", *flags)
    foreseen = report(machine, "doctor", "--manifest", shop.manifest, *flags)
    assert machine.entries() == []
    fetched = report(machine, "fetch", "acme", *flags)
    machine.set(FLAVORMAN_MIRROR="/no/source")  # what `fetch` got must be enough
    loaded, examined = (report(machine, command, "acme", *flags) for command in ("load", "doctor"))

    if "error" in loaded:
        assert resolved["error"] == fetched["error"] == loaded["error"]
        for doctor in (foreseen, examined):
            assert loaded["error"] | {"severity": "problem"} in doctor["findings"]
        return
    assert resolved["warnings"] == fetched["warnings"] == loaded["warnings"]
    assert fetched["builds"][0]["path"] == examined["engines"][0]["path"] == loaded["path"]
    assert foreseen["engines"][0]["gpus"] == examined["engines"][0]["gpus"] == loaded["gpus"]
    if loaded["source"] == "cache":
        chosen = resolved["chosen"]
        assert "override" not in resolved and sorted(fetched["builds"][0]["runtimes"]) == chosen["runtimes"]
        assert [chosen[key] for key in ("version", "flavor", "gpus")] == [
            loaded[key] for key in ("version", "flavor", "gpus")
        ]
        assert foreseen["engines"][0]["choice"] == f"{loaded['version']} {loaded['flavor']}"
    else:
        told = [resolved["override"][key] for key in ("variable", "library", "gpus")]
        assert told == [loaded["source"], loaded["path"], loaded["gpus"]]
        assert foreseen["engines"][0]["path"] == loaded["path"]


def test_a_library_that_a_profile_was_not_asked_about_is_fetched(machine, world, tmp_path):
    shop, folders = world
    machine.set(FLAVORMAN_MANIFEST_PATH=shop.folder, LD_LIBRARY_PATH=folders["helper"])
    (tmp_path / "node.json").write_text(machine.run("detect", "--json").stdout)
    assert machine.json("resolve", "acme")["chosen"]["runtimes"] == []
    assert machine.json("resolve", "acme", "--host", tmp_path / "node.json")["chosen"]["runtimes"] == ["helper.zip"]
    assert machine.json("fetch", "acme", "--all", "--dry-run")["builds"][0]["runtimes"] == ["helper.zip"]


def test_an_override_says_nothing_of_other_machines(machine, world, tmp_path):
    shop, folders = world
    machine.set(FLAVORMAN_MANIFEST_PATH=shop.folder, ACME_LIBRARY_PATH=folders["nowhere"])
    for flags in (["--host", "cpu"], ["--to", tmp_path / "mirror"]):
        assert machine.json("fetch", "acme", *flags)["builds"][0]["file"] == "acme-2.0-cpu.zip"
    assert machine.json("resolve", "acme", "--host", "cpu")["override"]["library"] is None
    problem = machine.value("show(flavorman.resolve('acme').override.problem)")
    assert problem == machine.json("load", "acme", status=1)["error"]["message"]


def test_pythons_resolve_and_fetch_know_the_override(machine, world):
    shop, folders = world
    script = "show([flavorman.resolve('acme').override.library, flavorman.fetch('acme'), flavorman.load('acme').path])"
    paths = machine.value(script, FLAVORMAN_MANIFEST_PATH=shop.folder, ACME_LIBRARY_PATH=folders["cpu"])
    assert paths == [str(folders["cpu"] / "libacme.so")] * 3
