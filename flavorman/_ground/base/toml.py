"""The reader of TOML. tomli is tomllib compiled, and three times as fast."""

import sys

try:
    from tomli import loads
except ImportError:  # a freezer has missed its compiled part
    if sys.version_info < (3, 11):
        raise
    from tomllib import loads  # type: ignore[assignment,import-not-found,no-redef,unused-ignore]

__all__ = ["loads"]
