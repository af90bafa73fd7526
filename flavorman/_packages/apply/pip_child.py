"""Runs pip in an environment's Python, and shows it other distributions than those that are really installed.

pip finds distributions on sys.path, and uninstalls those that it replaces. So only a folder of stand-ins is left there,
and modules are found through a separate finder. Any Python 3 may run this as a script, so it must not import flavorman.

    python -c THIS FOLDER_THAT_HOLDS_PIP FOLDER_OF_STAND_INS ARGUMENT...
"""

import runpy
import sys
from importlib.machinery import PathFinder


class _RealModules:
    """An import finder for the folders that were on sys.path before it was replaced."""

    def __init__(self, folder_of_pip: str) -> None:
        self._folder_of_pip, self._folders = folder_of_pip, list(sys.path)

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if path is not None:  # a submodule, which is found through its package
            return None
        return PathFinder.find_spec(name, [self._folder_of_pip] if name == "pip" else self._folders)

    def find_distributions(self, context: object = None) -> object:
        """Shows the real distributions to a search of sys.path, so that plugins such as keyring's keep working.

        keyring needs them for a private index. pip itself names the folder that it means, and so does not see them.
        """
        from importlib.metadata import DistributionFinder

        if getattr(context, "path", sys.path) is not sys.path:
            return []
        name = getattr(context, "name", None)
        return PathFinder.find_distributions(DistributionFinder.Context(name=name, path=self._folders))


if __name__ == "__main__":
    _, folder_of_pip, stand_ins, *arguments = sys.argv
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _RealModules(folder_of_pip))  # type: ignore[arg-type]
    sys.path[:] = [stand_ins]
    sys.argv[:] = ["pip", *arguments]
    runpy.run_module("pip", run_name="__main__")
