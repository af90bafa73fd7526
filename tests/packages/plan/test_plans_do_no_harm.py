"""On random environments and machines, a plan does no harm, fixes what it says, and needs no second plan."""

import os
import random

import pytest
from packaging.specifiers import SpecifierSet
from support import facts
from support.facts import NEW_GPUS, OLD_GPUS, settled, target

from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.families.interest import INSTALLABLE
from flavorman._packages.judge.judge import Judgement
from flavorman._packages.model.change import name_in
from flavorman._packages.plan.installing import goals_from, plan_install
from flavorman._packages.plan.planner import Planner
from flavorman._packages.plan.warnings import warnings_for

SEEDS = range(int(os.environ.get("SEEDS", "60")))
HOSTS = ["cpu", "gfx1100", "cu114/sm_80", "cu122/sm_75", "cu128/sm_120", "cu130/sm_61", "cu130/sm_70,sm_90", "h100"]


def random_world(chance):
    distributions = []
    for project in chance.choices(INSTALLABLE, k=chance.randint(1, 3)):
        releases = [each for each in facts.linux_releases(project) if "3.11" in SpecifierSet(each.python)]
        if project in ("onnxruntime", "xgboost") or all(each.import_names != (project,) for each in distributions):
            distributions += facts.installed(chance.choice(releases))
    if chance.random() < 0.15:
        distributions.append(facts.rocm_torch())
    if chance.random() < 0.4:
        cuda = chance.choice([11, 12, 13])
        needs = chance.sample([f"libcublas.so.{cuda}", f"libcudnn.so.{8 if cuda == 11 else 9}", "libnccl.so.2"], 2)
        distributions.append(facts.package("stranger", chance.choice([OLD_GPUS, NEW_GPUS]), f"{cuda}.0", needs))
    wheels = [each.name for each in distributions if each.name.startswith("nvidia")]
    uninstalled = chance.sample(wheels, min(len(wheels), chance.choice([0, 0, 1])))
    hosts = chance.sample(HOSTS, chance.choice([1, 1, 1, 2]))
    return facts.environment(*distributions, without=uninstalled), list(map(target, hosts))


def state(inventory, targets):
    """Returns each project's best assessment on each machine, from the judge alone."""
    assessments = [(each, one) for each in targets for one in Judgement(inventory, each).of_interest]
    assessments.sort(key=lambda pair: (len(pair[1].devices), bool(pair[1].package.gpu_api)))
    return {(one.package.project.name, each.name): one for each, one in assessments}


def losses(before, after):
    lost = []
    for (project, host), was in before.items():
        now = after[project, host]
        uses_some_gpu = any(each.devices for (other, _), each in after.items() if other == project)
        lost_its_build = was.package.gpu_api not in (None, now.package.gpu_api) and not uses_some_gpu
        lost += [project] if lost_its_build or not set(was.devices) <= set(now.devices) else []
    return lost


def assert_it_can_be_typed(change):
    assert not set(map(name_in, change.install)) & set(change.evict)
    assert not any(".999" in each or "unknown" in each for each in change.requirements)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fix(seed):
    inventory, targets = random_world(random.Random(seed))
    planner = Planner(inventory, targets)
    projects = list(planner.now.statuses)
    outcome = planner.fix(projects)
    before, after = state(inventory, targets), state(settled(outcome.inventory), targets)

    assert losses(before, after) == []
    assert_it_can_be_typed(outcome.proposal.change)
    if outcome.proposal.change:
        faults = {key: {each.code for each in one.findings} for key, one in before.items()}
        assert any(faults[key] - {each.code for each in after[key].findings} for key in before)
    assert not Planner(settled(outcome.inventory), targets).fix(projects).proposal.change


@pytest.mark.parametrize("seed", SEEDS)
def test_an_install(seed):
    chance = random.Random(seed)
    inventory, targets = random_world(chance)
    goals = goals_from([chance.choice([*INSTALLABLE, "torchvision", "torch<2.8", "onnxruntime<1.25"])])
    try:
        outcome = plan_install(planner := Planner(inventory, targets), goals)
    except FlavormanError as error:
        assert error.code == "no-build"
        return
    made = settled(outcome.inventory)
    before, after = state(inventory, targets), state(made, targets)
    warned = {each.code for each in warnings_for(planner, goals, outcome)}

    if losses(before, after):
        assert goals[0].versions or goals[0].project not in {project for project, _ in before}
        assert warned & {"gpu-build-removed", "package-mismatch", "files-contested"}
    for each in targets:
        result = after[goals[0].project, each.name]
        if each.cards and not result.devices and result.verdict != "unknown":
            assert "cpu-fallback" in warned
    assert_it_can_be_typed(outcome.proposal.change)
    assert not plan_install(Planner(made, targets), goals).proposal.change
