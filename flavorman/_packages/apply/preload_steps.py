"""Defines the steps of `preload`, as plain data that a receipt can store."""

from typing import TypedDict

from flavorman._ground.base.codes import WarningCode
from flavorman._ground.model.steps import Lease, Variables


class PreloadSteps(TypedDict):
    """Everything that must be done to give an installed package its libraries."""

    paths: list[str]  # the libraries to open, each after those that it needs
    variables: Variables
    leases: list[Lease]
    warnings: list[tuple[WarningCode, str]]
