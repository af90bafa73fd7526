"""Gathers one request from flags, variables, the program's arguments and a parent's note."""

import os
from dataclasses import dataclass

from flavorman._base import export_note, settings
from flavorman._base.errors import FlavormanError
from flavorman._base.export_note import Exported
from flavorman._loader.recipe import Wishes
from flavorman._model.request import Request, Wish, parse_bound

_PARENT = "the program that started this one"


@dataclass(frozen=True)
class Ask:
    name: str
    request: Request
    manifest: str | None
    override: list[str]  # the entries of <ENGINE>_LIBRARY_PATH, as the user set it
    inherited: Exported
    to_repeat: Exported  # what a child needs to make the same request


def gather(name: str, arguments: Wishes, flags: Wishes) -> Ask:
    name = str(name).strip().lower()
    inherited = export_note.inherited(name)
    parent = inherited or Exported()
    flagged, argued = _given(flags), _given(arguments)

    own_versions = [(flagged.pop("version", None), "the command line"), (argued.pop("version", None), "the program")]
    own_versions += [(text, _PARENT) for text in parent.specifiers]
    version_variable = settings.version_variable(name)
    versions = [*own_versions, (settings.text(version_variable), version_variable)]
    flavors = [
        (flagged.get("flavor"), "--flavor"),
        (parent.flags.get("flavor"), f"--flavor of {_PARENT}"),
        *((settings.text(variable), variable) for variable in settings.flavor_variables(name)),
        (argued.get("flavor"), "the program's flavor="),
        (parent.arguments.get("flavor"), _PARENT),
    ]
    gpu_wanted = [
        (flags[2], "--require-gpu"),
        (settings.require_gpu(), "FLAVORMAN_REQUIRE_GPU"),
        (arguments[2], "the program"),
        (parent.require_gpu, _PARENT),
    ]
    request = Request(
        bounds=tuple(parse_bound(text, source) for text, source in versions if text),
        flavor=next((Wish(text, source) for text, source in flavors if text), None),
        gpu_required_by=next((source for wanted, source in gpu_wanted if wanted), None),
    )

    flagged, argued = parent.flags | flagged, parent.arguments | argued
    manifest = flagged.get("manifest") or (None if _is_on_manifest_path(name) else argued.get("manifest"))
    own_value = parent.override if inherited else settings.text(settings.override_variable(name))
    override = settings.split_paths(own_value or "")
    to_repeat = Exported(
        override=os.pathsep.join(override) or None,
        specifiers=list(dict.fromkeys(text for text, _ in own_versions if text)),
        flags=flagged,
        arguments=argued,
        require_gpu=bool(flags[2] or arguments[2] or parent.require_gpu),
    )
    return Ask(name, request, manifest, override, parent, to_repeat)


def _given(wishes: Wishes) -> dict[str, str]:
    version, flavor, _, manifest = wishes
    given = {"version": version, "flavor": flavor, "manifest": manifest}
    if isinstance(manifest, str | os.PathLike) and manifest != "":
        given["manifest"] = os.path.abspath(os.path.expanduser(manifest))
    for key, value in given.items():
        if value is not None and not isinstance(value, str):
            raise FlavormanError("bad-setting", f"{key} must be text, not {value!r}.")
    return {key: value for key, value in given.items() if value and value.strip()}


def _is_on_manifest_path(name: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, f"{name}.toml")) for folder in settings.manifest_folders())
