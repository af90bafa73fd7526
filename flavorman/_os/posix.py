"""What Linux and macOS share."""

import fcntl
import os
import sys

assert sys.platform != "win32"

# Anything else has crashed real engines: at exit without NODELETE, and side by side with GLOBAL.
OPEN_FLAGS = os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_NODELETE
READ_OWN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def home() -> "str | None":
    folder = os.path.expanduser("~")
    return folder if os.path.isabs(folder) else None


def node_name() -> str:
    return os.uname().nodename


def user_id() -> int:
    return os.geteuid()


def private_dir() -> str:
    return os.path.join(os.environ.get("TMPDIR") or "/tmp", f"flavorman-{user_id()}")


def try_lock(descriptor: int, exclusive: bool) -> "bool | None":
    """False if another process has the lock; None if this file system has no locks."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def allow_dependencies_from(folder: str) -> None:
    """Nothing to do: a library that is already loaded is found by its soname."""
