"""Implements `check_packages`: takes the answer from a receipt if nothing has changed, and otherwise from a helper."""

import os

from flavorman._ground import defer_forks
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.model.reasons import Reason
from flavorman._ground.starts.cached_jobs import answer_to
from flavorman._packages.public import PackageFix, PackageReport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._ground.starts.portable_start import PortableStart


def check_packages(
    names: "tuple[Any, ...]", host: "Any", python: "Any"
) -> tuple[list[PackageReport], list[FallbackWarning]]:
    for name in names:
        if not isinstance(name, str | os.PathLike):
            raise FlavormanError("bad-setting", f"A package is a name or a path, not {name!r}.")
    hosts = list(host) if isinstance(host, list | tuple) else [host]

    def start_cold(portable_start: "PortableStart") -> object:
        with defer_forks:
            from flavorman._packages.check_job import ask_for_a_check
        return ask_for_a_check(names, hosts, python, portable_start)

    answer = answer_to(("check", names, hosts, python), start_cold)
    return list(map(_report_in, answer["reports"])), [FallbackWarning(*each) for each in answer["warnings"]]


def _report_in(values: "dict[str, Any]") -> PackageReport:
    values["reasons"] = [Reason(**each) for each in values["reasons"]]
    values["fix"] = values["fix"] and PackageFix(**values["fix"])
    return PackageReport(**values)
