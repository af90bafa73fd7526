"""What `preload` does, as plain data that a receipt stores."""

from typing import TypedDict

from flavorman._ground.base.codes import WarningCode
from flavorman._ground.model.steps import Lease, Variables


class PreloadSteps(TypedDict):
    """All that giving an installed package its libraries takes."""

    paths: list[str]  # in an order that loads
    variables: Variables
    leases: list[Lease]
    warnings: list[tuple[WarningCode, str]]
