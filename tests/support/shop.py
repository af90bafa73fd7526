"""Publishes real, compiled builds of the example engine, and small libraries for them to depend on."""

import hashlib
import json
import platform
import struct
import tarfile
import zipfile
from pathlib import Path

import tomlkit
from make import ACME, build_acme, compile_library

from flavorman._ground.base.zstd import zstd_module
from flavorman._ground.manifests.read import read_manifest
from flavorman._ground.manifests.shipped import SHIPPED

PLATFORM = f"linux_{platform.machine()}"


def shipped(name):
    return read_manifest(f"{SHIPPED}/{name}.toml")


def fatbin(sass=(), ptx=(), isa=(8, 4)):
    """The bytes of a fatbin with empty code for each target, such as 80 or "90a"."""
    entries = b""
    for kind, target in [*((2, each) for each in sass), *((1, each) for each in ptx)]:
        flags = 0x11 | {"a": 1 << 20, "f": 1 << 21}.get(str(target)[-1], 0)
        capability = int(str(target).rstrip("af"))
        entries += struct.pack("<HHIQ8xHHI8xQ16x8x", kind, 0x101, 64, 8, isa[1], isa[0], capability, flags)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def gpu_code(**targets):
    """C that puts a fatbin where nvcc does."""
    values = ",".join(map(str, fatbin(**targets)))
    return f'__attribute__((used, aligned(8), section(".nv_fatbin"))) static const unsigned char code[] = {{{values}}};'


def at_load(statement):
    """C that runs a statement when its library is opened."""
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "signal", "unistd"))
    return f"\n{includes}__attribute__((constructor)) static void at_load(void) {{ {statement}; }}"


class Shop:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.manifest = self.folder / "acme.toml"
        self.document = tomlkit.parse((ACME / "acme.toml").read_text()).unwrap()
        self._made = 0

    def scratch(self):
        self._made += 1
        (folder := self.folder.parent / f"{self.folder.name}-made" / str(self._made)).mkdir(parents=True)
        return folder

    def _parts(self, source, links):
        (file := self.scratch() / "more.c").write_text(source)
        return [file], ["-Wl,--no-as-needed", *links]

    def library(self, path, source="int something;", links=(), flags=()):
        sources, linking = self._parts(source, links)
        return compile_library(self.scratch() / path, sources, [*linking, *flags])

    def engine(self, path="libacme.so", flavor="cpu", version="1.0", source="", links=(), flags=()):
        sources, linking = self._parts(source, links)
        return build_acme(self.scratch() / path, flavor, version, sources, [*linking, *flags])

    def pack(self, file, members):
        """`members` maps names to paths or bytes."""
        path = self.folder / file
        if file.endswith((".zip", ".whl")):
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, member in members.items():
                    archive.writestr(name, member if isinstance(member, bytes) else member.read_bytes())
        elif file.endswith(".conda"):
            stem = file.removesuffix(".conda")
            index = dict(zip(("name", "version", "build"), stem.rsplit("-", 2), strict=True))
            info = {"info/index.json": json.dumps(index).encode(), "info/files": b""}
            parts = {
                f"{kind}-{stem}.tar.zst": self.pack("part.tar", each).read_bytes()
                for kind, each in [("info", info), ("pkg", members)]
            }
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
                for name, part in parts.items():
                    archive.writestr(name, zstd_module().compress(part))
        else:
            with tarfile.open(path, "w:" + path.suffix[1:].replace("tar", "")) as archive:
                for name, member in members.items():
                    if isinstance(member, bytes):
                        (member_path := self.scratch() / "member").write_bytes(member)
                        member = member_path
                    archive.add(member, name)
        return path

    def enter(self, kind, archive, **keys):
        data = archive.read_bytes()
        entry = {"platform": PLATFORM, "file": archive.name, "url": archive.name, "size": len(data)}
        entry |= {"sha256": hashlib.sha256(data).hexdigest(), **keys}
        self.document.setdefault(kind, []).append({key: value for key, value in entry.items() if value is not None})
        self.save()
        return archive

    def build(self, flavor="cpu", version="1.0", source="", links=(), more=None, file=None, archive=None, **keys):
        if archive is None:
            library = self.engine(flavor=flavor, version=version, source=source, links=links)
            members = {"lib/libacme.so": library, "include/acme.h": ACME / "acme.h", **(more or {})}
            archive = self.pack(file or f"acme-{version}-{flavor}.zip", members)
        if flavor.startswith("cu"):
            keys.setdefault("cuda", f"{flavor[2:-1]}.{flavor[-1]}")
        return self.enter(
            "build", archive, **{"version": version, "flavor": flavor, "library": "lib/libacme.so"} | keys
        )

    def runtime(self, file, *libraries, more=None, **keys):
        members = {f"lib/{library.name}": library for library in libraries}
        return self.enter("runtime", self.pack(file, members | (more or {})), provides=list(members), **keys)

    def save(self):
        self.manifest.write_text(tomlkit.dumps(self.document))
