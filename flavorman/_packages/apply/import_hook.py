"""Opens NVIDIA's libraries just before a package is imported that would not find them by itself.

`flavorman check --fix` or `flavorman install` put this file here, with flavorman-preload.pth, which calls it, and
flavorman-preload.json, which lists the libraries. It needs no flavorman. To be rid of it, delete the three files.
"""

import json
import os
import sys
import warnings
from importlib.machinery import ModuleSpec


def find_spec(name: str) -> "ModuleSpec | None":
    """Finds a package as Python would, and arranges for its libraries to be opened when it is really imported.

    Nothing is opened yet, since programs also call this just to see what is installed.
    """
    finders = [each for each in sys.meta_path if type(each).__name__ != "FlavormanPreload"]
    specs = (finder.find_spec(name, None) for finder in finders if hasattr(finder, "find_spec"))
    spec = next(filter(None, specs), None)
    if spec and spec.loader and spec.origin:
        loader, create_module = spec.loader, spec.loader.create_module

        def open_and_create(created: ModuleSpec) -> object:
            if created.name == name:
                loader.create_module = create_module  # type: ignore[method-assign]
                _open_or_warn(name)
            return create_module(created)

        loader.create_module = open_and_create  # type: ignore[method-assign, assignment]
    elif spec:  # a namespace package, which has no loader to wait for
        _open_or_warn(name)
    return spec


def _open_or_warn(module: str) -> None:
    for failure in open_libraries(module, os.path.dirname(__file__)):
        warnings.warn(f"{module} may not use the GPU: {failure}. Run `flavorman check`.", stacklevel=3)


def open_libraries(module: str, folder: str) -> "list[str]":
    """Opens the libraries that are listed for a module. Returns the reason for each one that could not be opened."""
    try:
        with open(os.path.join(folder, "flavorman-preload.json"), encoding="utf-8") as file:
            packages = json.load(file)["packages"]
        wanted = [name for name, each in packages.items() if module in each["modules"] and _is_installed(name)]
        paths = [os.path.join(folder, path) for name in wanted for path in packages[name]["libraries"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        return [f"flavorman-preload.json cannot be read ({error})"]
    failures = []
    for path in filter(os.path.exists, paths):
        try:
            _open(os.path.normpath(path))
        except OSError as error:
            failures.append(str(error))
    return failures


def _is_installed(distribution: str) -> bool:
    start = distribution.replace("-", "_") + "-"
    folders = [folder for folder in sys.path if isinstance(folder, str) and os.path.isdir(folder)]
    return any(name.lower().startswith(start) for folder in folders for name in os.listdir(folder))


def _open(path: str) -> None:
    """Opens a library, unless the process already has a copy of it, such as torch's."""
    import ctypes

    folder, name = os.path.split(path)
    if sys.platform == "win32":
        if not ctypes.WinDLL("kernel32").GetModuleHandleW(name):
            if folder not in os.environ.get("PATH", "").split(os.pathsep):  # cuDNN looks on PATH for its parts.
                os.environ["PATH"] = os.pathsep.join([folder, os.environ.get("PATH", "")])
            ctypes.CDLL(path)
        return
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        ctypes.CDLL(path)


if __name__ == "__main__":  # A trial run, whose arguments are the folder and the modules.
    failures = [each for name in sys.argv[2:] for each in open_libraries(name, sys.argv[1])]
    print("\nflavorman:" + json.dumps({"failures": failures}))
