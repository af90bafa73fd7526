"""Runs a command on an 80-column terminal."""

import fcntl
import os
import pty
import struct
import subprocess
import termios


def on_a_terminal(machine, *command, status=0, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment = machine.environment({"TERM": "xterm"} | variables)
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment, cwd=machine.work) as process:
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 1 << 16):
                output += chunk
        except OSError:
            os.close(ours)
    screen = output.decode()
    assert (process.returncode, "Traceback" in screen) == (status, False), screen
    return screen
