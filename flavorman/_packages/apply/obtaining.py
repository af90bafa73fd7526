"""Downloads the best plan that the indexes can supply into the staging area, and has the judge check its files."""

import re
from collections.abc import Callable, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._packages.apply.installer_run import InstallerFailed
from flavorman._packages.apply.managers import installed_by_conda
from flavorman._packages.apply.stage import StagingArea, VendorIndexFailed, WouldBreakAnother
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.release import Release
from flavorman._packages.facts.releases import releases_of
from flavorman._packages.families import torch
from flavorman._packages.families.rules import project_of
from flavorman._packages.model.change import name_in
from flavorman._packages.plan.confirming import BrokenPromise, confirmed
from flavorman._packages.plan.intents import InstallPlan, Intent
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner

_MOST_REJECTED_DOWNLOADS = 3  # the limit on downloads that turn out not to fit, since each is costly
_MOST_ROUNDS = 50


def exclude_index(name: str, planner: Planner) -> None:
    """Marks all the releases on a vendor's index as unavailable."""
    planner.unavailable.update(each for each in releases_of(torch.NAME) if each.index == name)


class Obtaining:
    """Downloads a plan, and plans again whenever a release is unavailable or does not fit."""

    def __init__(
        self,
        intent: Intent,
        planner: Planner,
        environment: Environment,
        stage: StagingArea,
        warn: Callable[[FallbackWarning], None],
    ) -> None:
        self._intent, self._planner, self._environment = intent, planner, environment
        self._stage, self._warn = stage, warn
        self._rejected_downloads, self._first_cause = 0, ""
        self._lacking: list[Release] = []  # the releases that the user's index could not supply

    def obtain(self, plan: InstallPlan, site: str) -> InstallPlan:
        """Fills the staging area, and returns the plan for its contents, which may differ from the given plan."""
        for _ in range(_MOST_ROUNDS):
            try:
                judged = self._download_and_judge(plan, site)
            except (InstallerFailed, BrokenPromise) as why:
                plan = self._plan_after_failure(plan, why)
                continue
            if judged.outcome.proposal.change == plan.outcome.proposal.change:
                if more := self._lacking[1:]:
                    self._warn(
                        FallbackWarning("release-skipped", f"The installer could not get {words.join(more)} either.")
                    )
                return judged
            plan = judged  # The real files call for further steps.
        raise FlavormanError("unavailable", f"None of {_MOST_ROUNDS} plans could be carried out.")

    def _download_and_judge(self, plan: InstallPlan, site: str) -> InstallPlan:
        """Downloads a plan, and returns it as judged on the real files."""
        self._stage.fill(plan.outcome.proposal, plan.outcome.targets[0].markers)
        if from_conda := installed_by_conda(self._stage.unpacked, self._planner.inventory, self._environment):
            message = f"This would change {words.join(from_conda)}, which conda installed."
            advice = "Update that with conda, or use a virtual environment."
            raise FlavormanError("managed-environment", f"{message} {advice}")
        outcome = confirmed(self._planner, plan.outcome, plan.projects, self._stage.facts(site))
        return self._intent.plan_for(self._planner, outcome)

    def _plan_after_failure(self, plan: InstallPlan, why: InstallerFailed | BrokenPromise) -> InstallPlan:
        """Returns the next plan to try after a failure, or raises an error if there is none.

        Only a package's own fault is a reason to skip it. A fault of the network or the disk would happen again.
        """
        proposal = plan.outcome.proposal
        if isinstance(why, BrokenPromise | WouldBreakAnother):
            self._rejected_downloads += 1
        elif why.is_disk_full:
            raise FlavormanError("install-failed", f"There is not enough disk space for this install. {why}")
        elif why.is_about_the_network and not isinstance(why, VendorIndexFailed):
            raise FlavormanError("unavailable", str(why))

        may_try_again = self._rejected_downloads <= _MOST_REJECTED_DOWNLOADS
        if isinstance(why, BrokenPromise) and may_try_again and (older := self._plan_with_older_release(plan, why)):
            return older

        named = [each for each in proposal.change.requirements if _is_named(name_in(each), why)]
        if release := _release_at_fault(proposal.releases, named, why):
            self._skip_release(release, why)
        elif named:
            self._planner.unobtainable.update(named)
        self._stage.clear()
        if (release or named) and may_try_again:
            following = self._intent.plan(self._planner)
            change = following.outcome.proposal.change
            if change and self._planner.unobtainable.isdisjoint(change.requirements):
                if not release:
                    message = f"Continuing without {words.join(named)}. {why}"
                    self._warn(FallbackWarning("release-skipped", message))
                return following
        is_a_failure = isinstance(why, InstallerFailed) and not why.is_unresolved
        if release:
            raise FlavormanError(
                "unavailable", f"No release that would work better could be downloaded. {self._first_cause}"
            )
        raise FlavormanError("install-failed" if is_a_failure else "unavailable", str(why))

    def _plan_with_older_release(self, plan: InstallPlan, why: BrokenPromise) -> InstallPlan | None:
        """Returns the plan with an older release of the failing package, or None if the plan pins that package.

        The installer takes the newest release that it may, which can be built for another torch or have no GPU code.
        """
        proposal, chosen = plan.outcome.proposal, self._stage.unpacked.get(why.project)
        unpinned = [each for each in proposal.change.install if name_in(each) == why.project and "==" not in each]
        if not chosen or not unpinned:
            return None
        older = Requirement(unpinned[0])
        bounds = [str(each) for each in older.specifier if each.operator != "<"]
        older.specifier = SpecifierSet(",".join([*bounds, f"<{chosen.version.partition('+')[0]}"]))
        self._planner.unobtainable.add(unpinned[0])
        self._stage.clear()
        self._warn(FallbackWarning("release-skipped", f"{chosen} was skipped. {why} Trying an older release instead."))
        proposal = proposal.with_requirement_replaced(unpinned[0], str(older))
        return self._intent.plan_for(self._planner, Outcome(self._planner.inventory, self._planner.targets, proposal))

    def _skip_release(self, release: Release, why: InstallerFailed | BrokenPromise) -> None:
        """Marks a release as unavailable, with any others that would fail likewise, and warns the user."""
        self._planner.unavailable.add(release)
        self._first_cause = self._first_cause or f"The first choice was {release}. {why}"
        # The user's own index can supply builds for CUDA and the CPU, but has none for other vendors' GPUs.
        is_unreachable = isinstance(why, InstallerFailed) and why.is_about_the_network
        if release.index and (is_unreachable or release.api in (None, "cuda")):
            exclude_index(release.index, self._planner)
        elif isinstance(why, InstallerFailed):
            self._planner.unavailable.update(_not_on_offer(release, why))
            self._lacking.append(release)
            if self._lacking[1:]:  # An index that lags may lack many releases, which are reported together later.
                return
        users_index_can_serve = release.index and release.api in (None, "cuda")
        rest = (
            "Trying the best build on your usual index instead."
            if users_index_can_serve
            else "Trying the next best build instead."
        )
        self._warn(FallbackWarning("release-skipped", f"{release} was skipped. {why} {rest}"))


def _release_at_fault(releases: Sequence[Release], named: list[str], why: Exception) -> Release | None:
    """Returns the planned release that a failure is due to, if any. `named` are the requirements that it mentions."""
    if isinstance(why, VendorIndexFailed):
        return next((each for each in releases if each.index), None)
    if isinstance(why, InstallerFailed) and not why.is_unresolved:
        return None
    projects = [project_of(name_in(each)).name for each in named]
    if any(name in torch.COMPANIONS for name in projects):
        projects.append(torch.NAME)
    at_fault = [each for each in releases if each.project in projects or not named]
    return at_fault[-1] if at_fault else None


def _is_named(name: str, why: Exception) -> bool:
    return bool(re.search(rf"(?<![\w/-]){re.escape(name)}(?![\w/-])", str(why).replace("_", "-"), re.IGNORECASE))


def _not_on_offer(release: Release, failure: InstallerFailed) -> list[Release]:
    """Lists the similar releases that the index lacks too, if the installer has said which versions it has.

    An index that lags behind the catalogue lacks many releases.
    """
    on_offer = failure.versions_on_offer(release.distribution)
    if on_offer is None:
        return []
    return [
        each
        for each in releases_of(release.project)
        if (each.distribution, each.index) == (release.distribution, release.index)
        if (not each.index or each.flavor == release.flavor) and each.full_version not in on_offer
    ]
