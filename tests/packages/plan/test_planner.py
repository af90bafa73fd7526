"""What the planner chooses, on facts alone."""

from dataclasses import replace

import pytest
from packaging.specifiers import SpecifierSet
from support import facts
from support.facts import OLD_GPUS, environment, installed, package, release, target

from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.plan.installing import goals_from, plan_install
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.plan.warnings import require_a_gpu, warnings_for

ADA, PASCAL, RADEON = "cu130/sm_89", "cu130/sm_61", "gfx1100"


def install(inventory, hosts, *asked, python="3.11.9", required_by=None):
    planner = Planner(inventory, [target(host, python) for host in hosts.split()])
    outcome = plan_install(planner, goals := goals_from(asked))
    if required_by:
        require_a_gpu(planner, goals, outcome, required_by)
    return outcome.proposal.change, {each.code: each.message for each in warnings_for(planner, goals, outcome)}


def fix(inventory, *hosts):
    planner = Planner(inventory, list(map(target, hosts)))
    return planner.fix(list(planner.now.statuses)).proposal.change


@pytest.mark.parametrize(
    ("torch", "host", "torchvision"),
    [
        (installed(release("torch", "2.9.1", "rocm6.4")), RADEON, "0.24.1+rocm6.4"),
        ([facts.rocm_torch()], "cpu", "0.24.1+rocm6.4"),
        (installed(release("torch", "2.9.1", "cu126")), "cpu", "0.24.1+cu126"),
    ],
)
def test_a_companion_comes_in_the_variant_of_the_torch_that_is_there(torch, host, torchvision):
    change, warnings = install(environment(*torch), host, "torchvision")
    assert (set(change.install), change.uninstall, warnings) == ({f"torchvision=={torchvision}", torch[0].pin}, (), {})


@pytest.mark.parametrize(("project", "version", "flavor"), [("torch", "2.9.1", "cu126"), ("jax", "0.8.2", "cu12")])
def test_a_login_node_leaves_a_gpu_build_as_it_is(project, version, flavor):
    its_release = next(
        each for each in facts.linux_releases(project) if str(each.version) == version and flavor in each.flavor
    )
    assert not install(environment(*installed(its_release)), "cpu", project)[0]


def test_a_gpu_build_goes_only_where_the_versions_leave_no_choice():
    inventory = environment(*installed(release("torch", "2.9.1", "rocm6.4")))
    assert not install(inventory, "gfx1201", "torch<2.10")[0]
    assert install(inventory, RADEON, "torch<2.8")[0].install == ("torch==2.7.1+rocm6.3",)
    change, warnings = install(inventory, "gfx1201", "torch<2.6")
    assert change.install == ("torch==2.5.1+cpu",) and {"gpu-build-removed", "cpu-fallback"} <= set(warnings)


@pytest.mark.parametrize("host", [RADEON, "cpu", "cu114/sm_35"])
def test_a_required_gpu_is_never_traded_for_the_cpu(host):
    with pytest.raises(FlavormanError) as raised:
        install(environment(), host, "jax", required_by="--require-gpu")
    assert raised.value.code == "gpu-required"


def test_a_card_of_another_vendor_is_not_left_idle_in_silence():
    change, warnings = install(environment(), RADEON, "xgboost")
    assert (
        change.install == ("xgboost-cpu==3.2.0",)
        and "no build of xgboost for ROCm device 0" in warnings["cpu-fallback"]
    )


def test_a_fleet_gets_the_variant_that_serves_most_and_the_loser_is_named():
    assert install(environment(), f"{PASCAL} {ADA}", "torch")[0].install == ("torch==2.14.1+cu126",)
    change, warnings = install(environment(), f"{PASCAL} cu130/sm_120,sm_120", "torch")
    assert change.install == ("torch==2.16.0",) and warnings["cpu-fallback"].startswith(f"On {PASCAL}, ")
    assert "torch 2.14.1 cu126 would serve this one" in warnings["cpu-fallback"]


def test_two_wheels_with_no_library_in_common_stand_side_by_side():
    wants_cublas_12 = package("speech", OLD_GPUS, "12.2", ["libcublas.so.12"])
    change = fix(environment(*installed(release("torch", "2.2.1", "cu118")), wants_cublas_12), "cu122/sm_86")
    assert (change.uninstall, change.evict, change.install) == ((), (), ("nvidia-cublas-cu12",))


def test_a_wheel_that_a_working_package_requires_is_not_taken_away():
    jax = next(each for each in facts.linux_releases("jax") if each.extras == ("cuda13",) and each.version.minor == 9)
    change, warnings = install(environment(*installed(jax)), "cu130/sm_70,sm_90", "torch")
    assert (change.uninstall, change.evict, change.preload) == ((), (), ()) and "gpu-left-out" in warnings


def test_a_package_that_runs_nowhere_does_not_keep_another_off_the_gpu():
    jax = next(each for each in facts.linux_releases("jax") if each.extras == ("cuda13",) and each.version.minor == 9)
    change, warnings = install(environment(*installed(jax)), "cu122/sm_75", "torch")
    assert change.install == ("torch==2.14.1+cu126",) and "cpu-fallback" not in warnings


@pytest.mark.parametrize(
    ("there", "asked", "gets", "warned"),
    [
        (("2.6.0", "cu126"), "torch==2.14.1", "torch==2.14.1+cu126", set()),
        (("2.5.1", "cu118"), "torch==2.6.0", "torch==2.6.0+cu118", set()),
        (("2.5.1", "cu118"), "torch>2.6", "torch==2.7.1+cu118", set()),
        (("2.5.1", "cu118"), "torch==2.16.0", "torch==2.16.0", {"gpu-left-out"}),
    ],
)
def test_a_login_node_keeps_the_flavor_or_says_that_it_cannot(there, asked, gets, warned):
    change, warnings = install(environment(*installed(release("torch", *there))), "cpu", asked)
    assert (change.install, set(warnings)) == ((gets,), warned)


def test_a_torch_that_the_catalogue_lacks_is_not_replaced_for_a_companions_sake():
    torch, *wheels = installed(release("torch", "2.8.0", "cu128"))
    with pytest.raises(FlavormanError, match="from where that torch came from"):
        install(environment(replace(torch, version="2.8.0a0+nv25.6"), *wheels), ADA, "torchvision")


def test_a_gpu_build_that_others_publish_stays():
    main = facts.binary("onnxruntime/capi/libonnxruntime_providers_cuda.so", "training", OLD_GPUS, "10.2")
    training = replace(package("onnxruntime-training", version="1.32.0"), binaries=(main,))
    assert not install(environment(training), "cpu", "onnxruntime")[0]


def test_a_cpu_companion_of_a_gpu_torch_is_replaced():
    torch, *wheels = installed(release("torch", "2.7.1", "cu118"))
    inventory = environment(torch, *wheels, package("torchvision", version="0.22.1+cpu", variant="cpu"))
    assert fix(inventory, ADA).install == ("torchvision==0.22.1+cu118", torch.pin)
    assert install(inventory, ADA, "torchvision", required_by="--require-gpu")[0] == fix(inventory, ADA)


def test_a_missing_torch_comes_in_the_version_that_is_asked_for():
    needy = package("attention", OLD_GPUS, needs=["libtorch_cpu.so"], requires=["torch==2.6.0"])
    assert fix(environment(needy), ADA).install == ("torch==2.6.0",)


def test_an_extra_that_pins_wheels_is_left_out_beside_another_user_of_them():
    beside, with_libdevice = environment(*installed(release("torch", "2.8.0", "cu128"))), "nvidia-cuda-nvcc-cu12"
    assert install(beside, "a100", "tensorflow==2.19.0")[0].install == ("tensorflow==2.19.0", with_libdevice)
    assert install(environment(), "a100", "tensorflow==2.19.0")[0].install == ("tensorflow[and-cuda]==2.19.0",)


def test_the_python_version_counts():
    old_driver = target("cu114/sm_80", "3.13.0")
    why = Planner(environment(), [old_driver]).candidates.why_none("torch", SpecifierSet("<2.1"), old_driver)
    assert "is for Python >=3.8,<3.12" in why
    assert install(environment(), ADA, "onnxruntime", python="3.10.4")[0].install[0].endswith("==1.23.2")


@pytest.mark.parametrize("host", ["cpu", RADEON, ADA])
def test_a_sound_environment_is_judged_once(host, monkeypatch):
    inventory = environment(
        *installed(release("torch", "2.14.1", {ADA: "cu130", RADEON: "rocm7.2", "cpu": "cpu"}[host]))
    )
    judged, judge = [], Outcome.__init__
    monkeypatch.setattr(Outcome, "__init__", lambda *arguments: (judged.append(1), judge(*arguments))[1])
    assert not fix(inventory, host) and len(judged) == 1
