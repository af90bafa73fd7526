"""Makes the plan for a library that has passed its trial."""

import json

from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.custom import PROCESS
from flavorman._engines.loader.handover import note_on_devices, variables_for
from flavorman._engines.loader.origins import OriginSearch
from flavorman._engines.loader.request import request_variables
from flavorman._engines.model.plan import LoadPlan, Summary
from flavorman._engines.resolver.rejections import rejection_as_json
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.model.releases import as_version


def plan_of(search: OriginSearch) -> LoadPlan:
    """Returns the plan for the library that a search at depth TRY has found."""
    context, attempt = search.context, search.attempt
    assert attempt and attempt.tried
    tried = attempt.tried
    is_shared_with_package = context.known_engine.registration.package_reads_variable and search.source != PROCESS
    warnings = search.warnings + (_about_its_package(attempt.summary, context) if is_shared_with_package else [])
    if is_shared_with_package:
        exports = variables_for(context.request, tried.opening, tried.leases, {})
    else:
        exports = note_on_devices(context.request, tried.opening)
    return LoadPlan(
        summary=attempt.summary,
        opening=tried.opening,
        binding=tried.binding,
        leases=tried.leases,
        exports=exports,
        warnings=[(warning._code, warning.message) for warning in warnings],
        rejected=json.dumps([rejection_as_json(rejection) for rejection in search.rejected]),
        request_variables=request_variables(context.name),
    )


def _about_its_package(summary: Summary, context: LoadContext) -> list[FallbackWarning]:
    """Returns a warning if the engine's installed Python package has another version than the library."""
    theirs, ours = as_version(context.known_engine.registration.package_version), as_version(summary["version"])
    if not theirs or not ours or theirs.release == ours.release:
        return []
    message = (
        f"The installed {context.name} package is version {theirs}, and works only with its own library; "
        f"the one in use is {ours}. To import it, install {context.name}=={ours}."
    )
    return [FallbackWarning("package-mismatch", message)]
