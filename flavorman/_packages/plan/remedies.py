"""Lists, for each cause that the judge can find, the changes that are worth trying, the mildest first.

A remedy need not be right. The planner keeps one only if the judge then finds the cause gone, and nothing else harmed.
"""

from collections.abc import Iterator
from dataclasses import replace

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base.versions import major
from flavorman._ground.binary.reader import Library
from flavorman._ground.manifests.runtimes import shipped_runtimes
from flavorman._ground.model.host import Host
from flavorman._packages.facts.nvidia_wheels import UNKNOWN_VERSION, declared_wheel
from flavorman._packages.facts.releases import facts_of, facts_of_extension, release_named
from flavorman._packages.families import advice, torch
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model import findings
from flavorman._packages.model.change import Change
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan import requests
from flavorman._packages.plan.proposal import Arrival, Proposal, as_reinstalled


class Remedies:
    """The remedies for one package, as it would be after a proposal. `before` is the environment as it is now."""

    def __init__(self, assessment: Assessment, proposal: Proposal, before: Inventory, host: Host) -> None:
        self._assessment, self._proposal, self._before, self._host = assessment, proposal, before, host
        self._package, self._inventory = assessment.package, assessment.package.inventory
        code = assessment.code
        self._cuda = major(code.toolkit) if code and code.toolkit and code.accelerator == "cuda" else 0

    def for_cause(self, cause: findings.Cause, may_use_the_cache: bool) -> Iterator[Proposal]:
        """Yields the proposals that may remove a cause.

        flavorman's cache is allowed only after wheels alone have failed, so when it is allowed it is tried first.
        """
        proposal = self._proposal
        if may_use_the_cache and self._can_be_supplied(cause):
            preloaded = proposal.plus(Change(preload=(self._package.name,)))
            yield replace(preloaded, supplied=proposal.supplied | {self._package.name})
        match cause:
            case findings.Contested(owners=(kept, intruder)):
                yield from (proposal.removing(name) for name in (intruder, kept) if proposal.may_remove(name))
            case findings.Damaged(distribution=name):
                yield from self._for_damage(self._inventory.by_name[name])
            case findings.Absent():
                yield from self._for_absence(cause)
            case findings.AbsentWheel(name=name, versions=versions):
                wheel = declared_wheel(name, self._cuda, self._inventory.site, self._host)
                yield proposal.installing(name + versions, [Arrival(wheel)])
            case findings.AbsentKernels():
                yield requests.with_kernels(proposal, self._package.distribution, cause, self._inventory)
            case findings.Unsuited():
                yield from self._for_a_wrong_version(cause)
            case findings.NotSearched():
                yield proposal.plus(Change(preload=(self._package.name,)))
            case findings.WrongVariable(name=name):
                yield proposal.plus(Change(unset=(name,)))
            case findings.ForAnotherTorch() | findings.UnfitRelease() if self._package.name in torch.COMPANIONS:
                yield from self._for_a_companion()
            case findings.ForAnotherTorch():
                yield from self._for_another_torch(cause)

    def _for_damage(self, damaged: Distribution) -> Iterator[Proposal]:
        # Once it is uninstalled, the install supplies the version that is now wanted.
        if self._proposal.installs(damaged.name) and not damaged.is_declared:
            yield self._proposal.plus(Change(uninstall=(damaged.name,)))
        original = self._before.by_name.get(damaged.name, damaged) if not damaged.is_declared else damaged
        restored = as_reinstalled(original, Library(self._host.os, self._host.arch, None, [], [], {}))
        release = release_named(restored.name, restored.version, self._host)
        if release and release.code and not any(binary.code for binary in restored.binaries):
            # The primary library is the file that was lost, so the catalogue must say what it holds.
            listed = facts_of(release, restored.site, self._host, self._inventory.by_name)[0]
            restored = replace(listed, binaries=(*restored.binaries, *listed.binaries[-1:]), requires=restored.requires)
        yield self._proposal.reinstalling(restored)

    def _for_absence(self, cause: findings.Absent) -> Iterator[Proposal]:
        package, proposal = self._package, self._proposal
        arrivals = requests.wheels_holding(cause.sonames, self._cuda, package.distribution, self._inventory, self._host)
        if any(each.distribution.name in (*proposal.change.uninstall, *proposal.change.evict) for each in arrivals):
            return  # The install would only bring back a wheel that had to be removed.
        if cause.come_with_dependencies:
            yield proposal.installing(package.distribution.pin, arrivals)
            return
        if not all(wheels.wheel_with(soname, self._cuda) for soname in cause.sonames):
            return
        extras = package.extras_for(self._assessment.code and self._assessment.code.toolkit)
        would_move = requests.would_move_wheels(package.distribution, self._inventory.by_name, self._before)
        if extras and not package.distribution.is_declared and not would_move:
            with_extras = package.distribution.pin.replace(package.name, f"{package.name}[{','.join(extras)}]", 1)
            yield proposal.installing(with_extras, arrivals)
        for name in dict.fromkeys(wheels.wheel_with(soname, self._cuda) for soname in cause.sonames):
            held = [soname for soname in cause.sonames if wheels.wheel_with(soname, self._cuda) == name]
            proposal = requests.with_wheel(proposal, held, self._cuda, "", self._inventory, self._host) or proposal
        yield proposal

    def _for_a_wrong_version(self, cause: findings.Unsuited) -> Iterator[Proposal]:
        installed = self._inventory.by_name.get(wheels.wheel_with(cause.soname, self._cuda) or "")
        versions = cause.versions
        if not versions and installed and not installed.is_declared:
            versions = f">{installed.version}"
        name, linking = wheels.wheel_with(cause.soname, self._cuda), self._assessment.linking
        linked = linking.links if linking else ()
        held = [soname for soname in linked if wheels.wheel_with(soname, self._cuda) == name]
        proposal = requests.with_wheel(
            self._proposal, [cause.soname, *held], self._cuda, versions, self._inventory, self._host
        )
        if not proposal:
            return
        is_pinned = self._package.distribution.is_among(self._package.project.pins_wheels)
        # Any other version would conflict with the package's pin.
        if is_pinned and installed and not self._package.project.extras:
            arrivals = requests.wheels_holding(
                [cause.soname], self._cuda, self._package.distribution, self._inventory, self._host
            )
            pinned = [Arrival(each.distribution) for each in arrivals]
            yield self._proposal.installing(self._package.distribution.pin, pinned)
        yield proposal
        yield proposal.plus(Change(preload=(self._package.name,)))  # The machine's own copy may come first.

    def _for_another_torch(self, cause: findings.ForAnotherTorch) -> Iterator[Proposal]:
        package, torch_distribution = self._package, self._inventory.by_name[torch.NAME]
        unread = facts_of_extension(
            package.name, UNKNOWN_VERSION, torch_distribution, self._host, bool(package.primary_libraries)
        )
        recipe = advice.recipe_for(package.distribution)
        is_from_an_index = package.distribution.is_from_an_index and "+" not in package.version
        can_be_rebuilt = (
            is_from_an_index and not package.project.uses_torch and not (recipe and recipe.downloads_a_wheel)
        )
        if cause.has_another_release:  # The installer then looks for a release that accepts this torch.
            requires_torch = any(each.name == torch.NAME for each in package.distribution.requirements)
            has_a_pin = requires_torch and not package.project.chosen_by
            requirement = package.name if has_a_pin else f"{package.name}>{package.version}"
            yield requests.with_pin(torch_distribution, self._proposal.installing(requirement, [Arrival(unread)]))
        elif package.distribution.was_built_here and can_be_rebuilt and not self._proposal.installs(torch.NAME):
            # The build runs before anything changes, so it is against the torch that is installed now.
            yield self._proposal.reinstalling(replace(unread, version=package.version), from_source=True)

    def _for_a_companion(self) -> Iterator[Proposal]:
        if torch_distribution := self._inventory.by_name.get(torch.NAME):
            matching = requests.with_companion(
                self._proposal, self._package.name, torch_distribution, self._before, self._host
            )
            if matching:
                yield requests.with_pin(torch_distribution, matching)

    def _can_be_supplied(self, cause: findings.Cause) -> bool:
        """Returns whether the runtimes that flavorman can fetch into its cache have all of a cause's libraries."""
        if not isinstance(cause, findings.Absent | findings.Unsuited):
            return False
        # A plain import must keep working, so these libraries must be installed.
        if isinstance(cause, findings.Absent) and cause.come_with_dependencies:
            return False
        sonames = cause.sonames if isinstance(cause, findings.Absent) else (cause.soname,)
        return set(sonames) <= {soname for runtime in shipped_runtimes().runtimes for soname in runtime.sonames}
