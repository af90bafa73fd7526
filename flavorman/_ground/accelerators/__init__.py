"""Holds everything that is specific to one kind of GPU.

An accelerator is one vendor's API for GPUs, such as CUDA. To add one:

1. Make a subpackage that implements the protocols in protocol.py. `metal` is a short example, and plain.py has defaults
   for an API with no toolkit. The parts say which libraries are the vendor's, which code runs on which device and
   driver, what its keys in a manifest are, how its code is read from a binary, and how its devices are detected.
2. List its `Accelerator` in registry.py, and its name in `API_NAMES` in model/host.py, so that a profile may have it.
3. Add its cards to card_names.py and pci_ids.py, and its PCI vendor to `MAKERS` in kernel_cards.py.
4. In host/short_forms.py, have `_card_host` build a machine for its cards. If its devices have a `target`, have
   host/profile.py read that.
5. Name the driver to install for it in `_TO_INSTALL`, in _engines/resolver/idle_cards.py.

To let `install` choose the vendor's builds of torch, see _packages/families/__init__.py.
"""
