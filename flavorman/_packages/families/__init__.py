"""Holds the knowledge that applies to only some packages, so that other code need not name a package.

Most of that knowledge is data in manifests/packages/, which the modules here read.

To add a package family, do only the steps that it needs:

1. Nothing, if its binaries show all that matters. Any package with GPU code is judged.
2. Add a table to rules.toml to say which library decides its verdict, what it opens at run time, or where it looks for
   libraries. `rules.Project` explains each key.
3. Add a sentence or a build recipe to advice.toml, for machines where flavorman cannot install a GPU build.
4. Add a table to apis.toml for the signs of another GPU API, or to toolkit_files.toml for a CUDA toolkit file.
5. For behaviour that no key can express, add a module here and call it from judge/judge.py for the projects that have
   some key, as bitsandbytes.py is called for `chosen_by`.
6. To let `install` choose among its releases, do step 2, and add a source to ci/packages.py and its name to
   `interest.INSTALLABLE`. Then run ci/packages.py and ci/package_sizes.py, which write releases.toml and sizes.toml.
7. To let `check --run` test it on a GPU, add a small operation to `operations_child.OPERATIONS`.

To add a GPU vendor's builds of torch:

1. Make sure that the vendor's API has an accelerator in _ground/accelerators/, and a table in apis.toml whose `words`
   match the names of its flavors.
2. In pytorch.toml, add a row to `variants` for each flavor. If the builds are not on PyTorch's index, add a table to
   `indexes` too, and name it in each row's `index`. ci/packages.py adds the rows that it reads from real wheels.
3. In indexes.py, add the flavors to `_PIN`. Update `source_of` for a new index, and
   `TorchSource.has_dependencies_of_its_own` if the builds need projects that only their index has.
4. Add the vendor's torch libraries to `GPU_LIBRARIES` and `_TORCH_LIBRARY` in torch.py, and to torch's `main` in
   rules.toml.
5. Add the vendor's name to `_VENDORS` in judge/gpu_code.py. A search of _packages for "xpu" finds the few other places
   that treat vendors differently.
"""
