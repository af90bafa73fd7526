"""Lists the sources that may have an artifact, and reads the artifact from one of them."""

import os
import re
import shutil
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import quote, urlsplit

from flavorman._ground.base import recorded, settings, system_libraries, urls, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.faults import Unavailable, WrongBytes
from flavorman._ground.store.transfer import CHUNK, Transfer

# The sources that may be used. `own file` is an archive that the user named, which no mirror has.
Allowed = Literal["any", "files", "own file", "none"]

BY_HASH = "by-hash"


class Source(NamedTuple):
    """One place from which an artifact may be fetched."""

    kind: str  # "file", "web", "pip" or "conda"
    location: str = ""
    mirror: str | None = None  # the mirror that this source is in, if any

    @property
    def server(self) -> str:
        """The server that this source shares with others, which are all skipped once it is down."""
        return "/".join(urls.without_secrets(self.location).split("/")[:3]) if self.kind == "web" else self.kind

    def __str__(self) -> str:
        if self.kind == "pip":
            return "pip's package index"
        return f"the conda channel {self.location}" if self.kind == "conda" else self.location


def allowed_sources(artifact: Artifact, allowed: Allowed) -> list[Source]:
    if allowed == "own file":
        return [Source("file", artifact.url or "")]
    if allowed == "none":
        return []
    return [source for source in _sources_of(artifact) if allowed == "any" or source.kind == "file"]


def _sources_of(artifact: Artifact) -> list[Source]:
    if mirrors := settings.mirrors():
        return [_likeliest_place(mirror, artifact) for mirror in mirrors]
    if artifact.url:
        return [_source_at(artifact.url)]
    if artifact.channel:
        from flavorman._ground.store.transports import conda

        held = [Source("file", path) for path in conda.held_copies(artifact.file)]
        return held + ([Source("conda", artifact.channel)] if conda.is_available() else [])
    return [Source("pip")] if artifact.file.endswith(".whl") else []


def _likeliest_place(mirror: str, artifact: Artifact) -> Source:
    by_hash = in_mirror(mirror, path_by_hash(artifact))
    return by_hash if by_hash.kind == "file" and recorded.exists(by_hash.location) else in_mirror(mirror, artifact.file)


def path_by_hash(artifact: Artifact) -> str:
    """Returns the path at which a mirror keeps an artifact if another file has already taken its name."""
    return f"{BY_HASH}/{artifact.sha256}/{artifact.file}"


def why_no_source(artifact: Artifact) -> str:
    """Returns a clause that says why an artifact has no source."""
    if artifact.in_package:
        return f"the package {artifact.in_package.partition('/')[0]}, which brings it, is not installed in that version"
    if not artifact.channel:
        return "the manifest gives it no url (FLAVORMAN_MIRROR can supply it)"
    from flavorman._ground.store.transports.conda import NO_CLIENT

    of_the_system = [soname for soname in getattr(artifact, "sonames", ()) if system_libraries.how_to_get(soname)]
    return ". ".join([NO_CLIENT, *(f"Or {system_libraries.how_to_get(soname)}" for soname in of_the_system)])


def _source_at(location: str) -> Source:
    if location.lower().startswith("file://"):
        return Source("file", _path_of(location))
    return Source("web" if "://" in location else "file", location)


def _path_of(file_url: str) -> str:
    """Returns the path that a file URL names.

    Another host's file becomes //host/share/..., which Windows can open, and which other systems name in their error.
    """
    import socket
    from urllib.request import url2pathname

    host, _, path = file_url[len("file://") :].partition("/")
    host = host.rpartition("@")[2]
    if re.fullmatch("[A-Za-z][:|]", host):  # a drive, in a URL that lacks its third slash
        return url2pathname(f"/{host}/{path}")
    if host.lower() in ("", "localhost", socket.gethostname().lower()):
        return url2pathname(f"/{path}")
    return os.sep * 2 + host + url2pathname(f"/{path}")


def in_mirror(mirror: str, file: str) -> Source:
    base = _source_at(mirror)
    if base.kind == "file":
        return Source("file", os.path.join(base.location, *file.split("/")), mirror)
    try:
        parts = urlsplit(mirror)
    except ValueError:
        parts = None
    if not parts or parts.scheme not in ("http", "https") or not parts.netloc:
        raise FlavormanError(
            "bad-setting", f"FLAVORMAN_MIRROR holds '{mirror}', which is neither a folder nor an http(s) URL."
        )
    return Source("web", parts._replace(path=f"{parts.path.rstrip('/')}/{quote(file)}").geturl(), mirror)


def receive(source: Source, artifact: Artifact, transfer: Transfer) -> None:
    """Fills the transfer with the artifact from this source."""
    if source.kind == "web":
        from flavorman._ground.store.transports.web import download

        download(source.location, transfer)
    elif source.kind in ("pip", "conda"):
        folder = os.path.join(os.path.dirname(transfer.path), source.kind)
        os.mkdir(folder)
        try:
            if source.kind == "pip":
                from flavorman._ground.store.transports.index import download_wheel

                download_wheel(artifact, folder, transfer)
            else:
                from flavorman._ground.store.transports.conda import download_package

                _copy(download_package(artifact, folder, transfer), transfer)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    else:
        _copy(source.location, transfer)


def _copy(path: str, transfer: Transfer) -> None:
    """Copies a local file into the transfer.

    The copy is what gets verified and unpacked, since the original could change between those two steps.
    """

    def chunks() -> Iterator[bytes]:
        try:
            size = os.stat(path).st_size
            if size != transfer.size or not os.path.isfile(path):
                raise WrongBytes(f"it is {size} bytes long, and the manifest gives {transfer.size}")
            with open(path, "rb", buffering=0) as file:
                while chunk := file.read(CHUNK):
                    yield chunk
        except OSError as error:
            raise Unavailable(words.cause(error).lower()) from None

    transfer.write(transfer.parts[0], chunks())
