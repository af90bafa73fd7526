"""Reads the values of macOS's kernel."""


def sysctl(name: str) -> str:
    """Returns a value as `sysctl -n` prints it; an empty string if that fails."""
    import subprocess

    try:
        command = ["/usr/sbin/sysctl", "-n", name]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=5
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""
