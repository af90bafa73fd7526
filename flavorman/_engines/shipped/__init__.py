"""Holds the hooks of the engines that ship with flavorman, in one module for each engine.

`Hooks` in `hooks/reading.py` lists every hook, and docs/reference/formats.md describes the public ones. To add an
engine called NAME:

1. Write `manifests/NAME.toml` with `schema`, `name`, `packages` and `[api]`.
2. Write `NAME.py` in this folder, which every manifest there must have. Give it a `self_test` that confirms which
   device did the work, and a `start_device` that raises if the engine cannot use a GPU. `lightgbm.py` is the
   shortest example.
3. List the engine's wheels or conda packages in `ci/catalogue.txt`, and run `python ci/catalogue.py`, which adds its
   builds to the manifest. If they have no headers, also list the headers' package in `ci/c_apis.py`, and run that to
   write the declarations. A new release of an engine needs only this step and the next.
4. Update the table in docs/reference/engines.md, and run `ci/heavy gpu_builds cuobjdump`.
5. Add a program to `examples/`, and to `tests/engines/shipped/test_real_engines.py`.

A package can also bring an engine with no change to flavorman, through the entry point group `flavorman.engines`.
"""
