"""Packages' facts with no files behind them, for tests of the judge and the planner."""

from dataclasses import replace
from functools import cache

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.binary.reader import Library
from flavorman._ground.host.detect import Detection
from flavorman._ground.host.profile import host_from
from flavorman._ground.model.requirements import GpuCode
from flavorman._packages.facts.releases import facts_of, releases_of
from flavorman._packages.judge.judge import Judgement
from flavorman._packages.model.change import Change
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target
from flavorman._packages.plan.proposal import Arrival, Proposal, inventory_after

SITE = "/nowhere/site-packages"
OLD_GPUS, NEW_GPUS = (50, 60, 70, 75, 80, 86, 90), (75, 80, 86, 90, 100, 120)
LINUX = replace(host_from("cpu"), arch="x86_64")


@cache
def target(host, python="3.11.9"):
    return Target(Detection(replace(host_from(host), arch="x86_64")).machine(), python, host)


def binary(inner, owner="", sass=(), cuda="12.6", needs=(), **facts):
    library = Library("linux", "x86_64", inner.rpartition("/")[2], list(needs), search_path=[], sections={})
    code = GpuCode("cuda", cuda, tuple(f"sm_{number}" for number in sass), ()) if sass else None
    return Binary(f"{SITE}/{inner}", inner, f"sha256={owner}", 1, "whole", library, len(sass), code, **facts)


def package(name, sass=(), cuda="12.6", needs=(), requires=(), version="1.0", **facts):
    main = binary(f"{name}/lib{name}.so", name, sass, cuda, needs)
    return Distribution(name, version, SITE, (main,), tuple(requires), import_names=(name,), **facts)


def nvidia(name, cuda, version=None):
    version = version or (f"{wheels.usual_cudnn(cuda)}.10.2" if "cudnn" in name else f"{cuda}.1")
    folder = wheels.folder_of(name, cuda, "linux")
    binaries = (binary(f"{folder}/{soname}", name) for soname in wheels.sonames_in(name, cuda, "linux", version))
    return Distribution(name, version, SITE, tuple(binaries))


def release(project, version, flavor):
    return next(each for each in linux_releases(project) if (str(each.version), each.flavor) == (version, flavor))


@cache
def linux_releases(project):
    platforms = [(each, each.requirements.platform) for each in releases_of(project)]
    return [each for each, platform in platforms if "linux" in platform and platform.endswith("x86_64")]


def installed(its_release):
    """Returns a release of the catalogue's as it is once installed, with the wheels of NVIDIA's that come with it."""
    own = [as_read(each) for each in facts_of(its_release, SITE, LINUX)]
    cuda, cudnn = its_release.cuda_major, f"{its_release.cudnn_major}.10.2"
    return [*own, *(nvidia(name, cuda, cudnn if "cudnn" in name else None) for name in its_release.wheels(LINUX))]


def as_read(distribution):
    binaries = tuple(replace(each, recorded_size=1) for each in distribution.binaries)
    return replace(distribution, binaries=binaries, is_declared=False, is_version_guessed=False, replaces=None)


def rocm_torch():
    return Distribution("torch", "2.9.1+rocm6.4", SITE, (binary("torch/lib/libtorch_hip.so"),), variant="rocm6.4")


def environment(*distributions, without=()):
    """Installs them in turn, so that a later one overwrites an earlier one's files; then uninstalls some."""
    proposal = Proposal().installing("all", map(Arrival, distributions)).plus(Change(evict=tuple(without)))
    return settled(inventory_after(Inventory({}, SITE), proposal))


def settled(inventory):
    """Returns an environment that a change would leave, as it would be read once the change is made."""
    return replace(inventory, by_name={each.name: as_read(each) for each in inventory})


def judged(inventory, name, host):
    assessment = Judgement(inventory, target(host)).of(name)
    return assessment.verdict, [finding.code for finding in assessment.findings]
