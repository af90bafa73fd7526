"""Turns a request into a plan for opening an engine.

`context` gathers the request, the manifest, the machine and the ranked builds. `origins` searches the places that a
library may come from. Each library that it finds is a `Candidate`, either `published` or `custom`. `attempt` fetches a
candidate, works out its `opening`, binds its `apis` and runs its `trial` in a child process. `plans` makes the plan for
the candidate that passes.
"""
