"""A conda channel on loopback."""

import hashlib
import json
import shutil
from collections import defaultdict

from flavorman._ground.model.conda import subdir_of
from support.shop import PLATFORM


class Channel:
    """Serves the shop's folder as every channel, each package for the platform that it was published for."""

    def __init__(self, shop, server):
        self.shop, self.server = shop, server
        self._records = defaultdict(lambda: {"packages": {}, "packages.conda": {}})
        server.always = self._answer

    def __call__(self, file, members, depends=(), subdir=None):
        """Packs and publishes a package. With no `members` the file is in the shop already."""
        name, version, build = file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        record = {"name": name, "version": version, "build": build, "build_number": 0, "depends": list(depends)}
        info = {"info/index.json": json.dumps(record).encode(), "info/files": b""}
        if members is not None:
            self.shop.pack(file, members | ({} if file.endswith(".conda") else info))
        data, subdir = (self.shop.folder / file).read_bytes(), subdir or subdir_of(PLATFORM)
        record |= {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "subdir": subdir}
        self._records[subdir]["packages.conda" if file.endswith(".conda") else "packages"][file] = record
        return self.shop.folder / file

    def republish(self, archive, subdir):
        """Publishes one of conda-forge's own packages, without what it depends on."""
        shutil.copy(archive, self.shop.folder)
        return self(archive.name, None, subdir=subdir)

    def _answer(self, request):
        if request.path.endswith("/repodata.json"):
            subdir = request.path.split("/")[-2]
            request.data = json.dumps({"info": {"subdir": subdir}} | self._records[subdir]).encode()
        request.serve()
