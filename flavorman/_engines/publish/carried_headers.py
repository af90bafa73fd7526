"""Collects the headers beside a manifest, which a lock or a mirror must take along."""

import os
from pathlib import Path

from flavorman._engines.binding import includes_child
from flavorman._engines.binding.header_text import header_text
from flavorman._engines.catalogue.find import headers_beside
from flavorman._ground.base import settings
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model.manifest import CApi


def headers_to_carry(api: CApi) -> dict[str, str]:
    """Returns the text of the API's headers and of all that they include, by their paths from the API's folder."""
    texts = {path: header_text(path) for path in headers_beside(api)}
    if any("include" in text for text in texts.values()):
        texts = {path: header_text(path) for path in _with_what_they_include(list(texts))}
    folder = api.folder or ""
    if outside := [path for path in texts if not Path(path).is_relative_to(folder)]:
        raise FlavormanError(
            "bad-manifest",
            f"{api.headers[0]} includes {outside[0]}, which lies outside {folder}, so a lock or a mirror cannot "
            "carry it. Move it under that folder, or pack the headers with the builds.",
        )
    return {Path(os.path.relpath(path, folder)).as_posix(): text for path, text in sorted(texts.items())}


def _with_what_they_include(headers: list[str]) -> list[str]:
    with Child(includes_child.main, headers) as child:
        for paths in child.messages(Deadline(settings.bind_timeout())):
            return paths
        ending = "took too long (see FLAVORMAN_BIND_TIMEOUT)" if child.timed_out else child.ending()
        raise FlavormanError("bad-manifest", f"Reading {headers[0]} {ending}.{child.quoted_output()}")
