"""Tests properties of the resolver that must hold for any manifest and any machine."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from flavorman._engines.model.request import Request, Setting
from flavorman._engines.resolver import explain, no_build
from flavorman._engines.resolver.resolution import resolution_of
from flavorman._engines.resolver.resolve import resolve as resolve_on
from flavorman._ground.accelerators.cuda.drivers import released_with, toolkit_of
from flavorman._ground.model.fixes import UpgradeDriver
from flavorman._ground.model.host import Driver, Gpu, Host
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.manifest import Build, CApi, Manifest, Runtime
from flavorman._ground.model.requirements import GpuCode, Need, Requirements

TOOLKITS = ["10.0", "10.2", "11.0", "11.2", "11.8", "12.0", "12.4", "12.9", "13.0", "13.3"]
CAPABILITIES = [35, 50, 52, 60, 61, 70, 75, 80, 86, 87, 89, 90, 100, 103, 120]

many = settings(max_examples=300)
toolkits = st.sampled_from(TOOLKITS)
targets = st.tuples(st.sampled_from(CAPABILITIES), st.sampled_from(["", "", "", "a", "f"]))
gpu_lists = st.lists(st.sampled_from(CAPABILITIES), max_size=3)
requests = st.builds(
    lambda *given, **named: Request(*given, **named),  # or hypothesis fills in each field
    st.just("acme"),
    flavor=st.none() | st.builds(Setting, st.sampled_from(["cpu", "cu11", "cu124"]), st.just("--flavor")),
    gpu_required_by=st.none() | st.just("--require-gpu"),
)


def resolve(host, manifest, request):
    return resolve_on(Machine(host), manifest, request)


@st.composite
def artifact_keys(draw, number, cuda, needs=(), with_targets=True):
    def names(prefix):
        drawn = draw(st.lists(targets, max_size=4 if with_targets else 0))
        return tuple(f"{prefix}_{capability}{suffix}" for capability, suffix in drawn)

    gpu_code = ()
    if cuda:
        min_driver = draw(st.sampled_from([None, None, "470", "550"]))
        gpu_code = (GpuCode("cuda", cuda, names("sm"), names("compute"), min_driver),)
    requirements = Requirements(platform="linux_x86_64", needs=needs, gpu_code=gpu_code)
    return {"file": f"{number}.zip", "sha256": "0" * 64, "size": 1, "requirements": requirements}


@st.composite
def manifests(draw, with_runtimes=False):
    builds, runtimes = [], []
    for number, cuda in enumerate(draw(st.lists(st.none() | toolkits, max_size=6))):
        needs = (Need("libcudnn.so.9"),) if cuda and draw(st.booleans()) else ()
        flavor = "cu" + cuda.replace(".", "") if cuda else "cpu"
        version = Version(draw(st.sampled_from(["1.0", "1.1", "2.0"])))
        builds.append(Build(version=version, flavor=flavor, library="x", **draw(artifact_keys(number, cuda, needs))))
    for number, cuda in enumerate(draw(st.lists(toolkits, max_size=4))):
        keys = draw(artifact_keys(f"r{number}", cuda, with_targets=with_runtimes))
        runtimes.append(Runtime(provides=("libcudnn.so.9",), **keys))
    return Manifest("acme", "acme.toml", CApi(), tuple(builds), tuple(runtimes))


def host(cuda, capabilities):
    gpus = [Gpu(index, "", f"sm_{number}") for index, number in enumerate(capabilities)]
    return Host(os="linux", arch="x86_64", driver=Driver(released_with(cuda, "linux"), cuda), gpus=gpus)


def covered(machine, manifest):
    ranked = resolve(machine, manifest, Request("acme")).ranked
    return len(ranked[0].gpus) if ranked else 0


@many
@given(manifests(), gpu_lists, toolkits, toolkits)
def test_a_newer_driver_never_covers_fewer_gpus(manifest, gpus, one, other):
    older, newer = sorted([one, other], key=TOOLKITS.index)
    assert covered(host(newer, gpus), manifest) >= covered(host(older, gpus), manifest)


@many
@given(manifests(with_runtimes=True), gpu_lists, toolkits)
def test_no_single_build_covers_more_than_the_choice(manifest, gpus, cuda):
    alone = [covered(host(cuda, gpus), manifest._replace(builds=(build,))) for build in manifest.builds]
    assert covered(host(cuda, gpus), manifest) == max(alone, default=0)


@many
@given(manifests(with_runtimes=True), gpu_lists, toolkits, requests)
def test_every_build_is_accounted_for_and_no_fallback_is_silent(manifest, gpus, cuda, request):
    ranked_builds = resolve(host(cuda, gpus), manifest, request)
    resolution = resolution_of(ranked_builds)
    listed = [*filter(None, [resolution.chosen]), *resolution.alternatives, *resolution.rejected]
    assert sorted(each.file for each in listed) == sorted(build.file for build in manifest.builds)
    assert all(reason.message.endswith(".") for each in resolution.rejected for reason in each.reasons)
    if not resolution.chosen:
        assert no_build.failure(ranked_builds).code == ("gpu-required" if request.gpu_required_by else "no-build")
    elif (
        len(resolution.chosen.gpus) < len(gpus) and any(b.accelerators for b in manifest.builds) and not request.flavor
    ):
        assert {"cpu-fallback", "gpu-left-out"} & {warning.code for warning in resolution.warnings}
    assert not (request.gpu_required_by and resolution.chosen and not resolution.chosen.gpus)


@many
@given(manifests(), gpu_lists, toolkits)
def test_a_suggested_driver_cures_the_rejection(manifest, gpus, cuda):
    ranked_builds = resolve(machine := host(cuda, gpus), manifest, Request("acme"))
    for judged in ranked_builds.rejected:
        fixes = [
            fix for incompatibility in explain.reasons(judged, ranked_builds) for fix in incompatibility.fixes or ()
        ]
        for version in [fix.version for fix in fixes if isinstance(fix, UpgradeDriver)]:
            upgraded = replace(machine, driver=Driver(version, toolkit_of(version, "linux")))
            after = [v for v in resolve(upgraded, manifest, Request("acme")).rejected if v.build is judged.build]
            assert not {m.code for v in after for m in v.incompatibilities} & {"driver-too-old", "gpu-architecture"}
