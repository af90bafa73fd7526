"""Holds everything that is specific to one kind of GPU.

An accelerator is one vendor's API for GPUs, such as CUDA. To add one:

1. Make a subpackage that implements the protocols in protocol.py. `metal` is a short example, and plain.py has defaults
   for an API with no toolkit. The parts say which libraries are the vendor's, which code runs on which device and
   driver, what its keys in a manifest are, how its code is read from a binary, and how its devices are detected.
2. List its `Accelerator` in registry.py, and its name in `API_NAMES` in model/host.py, so that a profile may have it.
3. Add its cards to card_names.py and pci_ids.py, so that `--host` and Windows know them.

The manifest reader, the resolver, the loader and the receipts need no change. To let `install` choose the vendor's
builds of torch, see _packages/families/__init__.py.
"""
