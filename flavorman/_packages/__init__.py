"""Checks whether installed packages can use the GPU, and installs or fixes them so that they can.

The work flows through these folders in order:

    facts      Reads environments, wheels, the catalogue and the machine.
    judge      Finds what is wrong with each package on each machine. It does no I/O.
    plan       Tries changes on the facts until the judge accepts one. It reads only the catalogue.
    apply      Downloads a change, has its real files judged, and swaps it in under a journal. It also preloads.

`model` has the frozen values that they pass along. `families` has what is true of only some packages, and says how to
add one. `projects` turns a lock or requirements into facts, so that they can be judged before anything is installed.

The commands start at check.py and install.py, beside this file. The Python API starts at checking.py, install_job.py
and preloading.py, which run in the caller's process and have a helper process do the work.
"""
