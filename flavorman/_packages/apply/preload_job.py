"""Plans `preload` when no receipt is valid: the caller's side, and the helper's job.

The caller imports this module in its own process, so it must import little.
"""

from typing import TYPE_CHECKING, NamedTuple

from flavorman._ground import defer_forks
from flavorman._ground.base.stderr import Display
from flavorman._ground.host.process import this_process
from flavorman._ground.model.process import ProcessState
from flavorman._ground.starts import receipt_writer
from flavorman._ground.starts.helper import ask_helper, first_observations
from flavorman._ground.starts.messages import JobResult
from flavorman._ground.starts.portable_start import PortableStart

if TYPE_CHECKING:
    from flavorman._packages.apply.preload_steps import PreloadSteps


class Preload(NamedTuple):
    """The helper's job of working out what to preload for one package."""

    package: str
    process: ProcessState
    download: bool

    def drivers_to_ask(self) -> tuple[list[str], str]:
        return ["cuda"], self.process.python_prefix

    def run(self, display: Display) -> "JobResult[PreloadSteps]":
        from dataclasses import replace

        from flavorman._ground.store.cache.cache import Cache
        from flavorman._ground.store.fetcher import Fetcher
        from flavorman._packages.apply.preload import preloading_for
        from flavorman._packages.facts.environment import environment_of

        process = self.process
        environment = replace(environment_of(None), import_folders=process.import_folders, prefix=process.python_prefix)
        preloading = preloading_for(self.package, environment, process, Fetcher(Cache(), display, self.download))
        return JobResult(preloading, preloading["leases"])


def plan_preloading(package: str, download: bool, portable_start: PortableStart) -> "PreloadSteps":
    """Has a helper work out the steps, and writes a receipt for them."""
    seen = first_observations()
    with defer_forks:
        job = Preload(package, this_process(portable_start.view[1]), download)
    done = ask_helper(job, seen, answers=portable_start.hand_over(seen))
    receipt_writer.write(portable_start.keys, portable_start.view, done.answer, done.leases, done.observations)
    return done.answer
