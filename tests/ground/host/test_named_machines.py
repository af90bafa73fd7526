"""Machines that are named by their cards, and the cost of a lock."""

import resource

import pytest

from flavorman._ground.host.profile import host_from


@pytest.mark.parametrize(
    ("name", "os", "arch", "target"),
    [
        ("gh200", "linux", "aarch64", "sm_90"),
        ("NVIDIA GH200 144G HBM3e", "linux", "aarch64", "sm_90"),
        ("Orin (nvgpu)", "linux", "aarch64", "sm_87"),
        ("GB200 NVL72", "linux", "aarch64", "sm_100"),
        ("DGX Spark", "linux", "aarch64", "sm_121"),
        ("Jetson AGX Orin", "linux", "aarch64", "sm_87"),
        ("cu102/sm_53", "linux", "aarch64", "sm_53"),
        ("windows/RTX 4070", "windows", "x86_64", "sm_89"),
        ("windows/cu128/sm_120", "windows", "x86_64", "sm_120"),
    ],
)
def test_a_card_tells_its_platform(name, os, arch, target):
    host = host_from(name)
    assert (host.os, host.arch, host.gpus[0].sm) == (os, arch, target)
    assert host.jetson == (target in ("sm_53", "sm_87"))


def test_a_lock_for_a_gh200_has_its_builds(machine):
    machine.run("lock", "xgboost", "--host", "gh200", "--require-gpu")
    assert "aarch64.whl" in (text := (machine.work / "flavorman.lock").read_text()) and "x86_64.whl" not in text


@pytest.mark.parametrize("flavor", ["gpu", "GPU"])
def test_the_flavor_gpu_is_not_taken_for_cpu(machine, flavor):
    message = machine.error("resolve", "xgboost", "--host", "a100", code="no-build", XGBOOST_FLAVOR=flavor)
    assert "Did you mean" not in message and "FLAVORMAN_REQUIRE_GPU=1" in message


def processor_time(machine, *words):
    def once():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        machine.run(*words)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return min(once(), once())


def test_a_lock_costs_a_few_resolves_however_many_versions_there_are(machine, shop):
    shop.build()
    head, _, entry = shop.manifest.read_text().partition("[[build]]")
    entries = (entry.replace('version = "1.0"', f'version = "1.{number}"') for number in range(4000))
    shop.manifest.write_text("[[build]]".join([head, *entries]))
    assert processor_time(machine, "lock", "acme") < 4 * processor_time(machine, "resolve", "acme")


def test_fetching_a_lock_reads_it_once(machine, shop):
    shop.build()
    names = [f"engine{number}" for number in range(5)]
    for name in names:
        (shop.folder / f"{name}.toml").write_text(shop.manifest.read_text().replace('"acme"', f'"{name}"'))
    machine.run("lock", *names)
    script = """
    import runpy, sys
    sys.addaudithook(lambda event, details: event == "open" and str(details[0]).endswith(".lock") and print("read"))
    sys.argv[1:] = ["fetch", "--lock", "flavorman.lock", "--dry-run"]
    runpy.run_module("flavorman", run_name="__main__")"""
    assert machine.python(script).stdout.splitlines().count("read") == 1
