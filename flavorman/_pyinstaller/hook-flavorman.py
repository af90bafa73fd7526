"""Tells PyInstaller what flavorman imports and reads only at run time."""

from importlib.metadata import entry_points, files

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from flavorman._ground.base.zstd import zstd_module
from flavorman._ground.manifests.shipped import SHIPPED

_NOT_FOR_PROGRAMS = ("flavorman._pyinstaller", "flavorman._pytest_plugin", "flavorman.testing")

hiddenimports = [*collect_submodules("flavorman", lambda name: not name.startswith(_NOT_FOR_PROGRAMS)), "_cffi_backend"]
hiddenimports.append(zstd_module().__name__)
datas = [(SHIPPED, "flavorman/manifests")]

# tomli's compiled part has a name that changes with each release.
hiddenimports += collect_submodules("tomli")
hiddenimports += [file.name.partition(".")[0] for file in files("tomli") or () if "__mypyc" in file.name]

# pcpp imports its parser tables by name, and its own copy of ply from a folder that it puts on sys.path.
hiddenimports += ["pcpp.lextab", "pcpp.parsetab", "pcpp.ply.ply.lex", "pcpp.ply.ply.yacc"]
datas += collect_data_files("pcpp", include_py_files=True, includes=["ply/**/*.py"])

for engine in entry_points(group="flavorman.engines"):
    hiddenimports.append(engine.module)
    datas += collect_data_files(engine.module.partition(".")[0], includes=["**/*.toml"])
    datas += copy_metadata(engine.dist.name) if engine.dist else []

# As source too, so that the interpreter in FLAVORMAN_PYTHON can import it.
module_collection_mode = "pyz+py"
