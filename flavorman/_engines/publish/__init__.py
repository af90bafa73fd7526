"""Inspects artifacts, and writes and checks manifests, locks and mirrors. Loading an engine needs none of this."""
