"""Runs a program on a real pseudo-terminal."""

import contextlib
import os
import subprocess

import pytest

termios = pytest.importorskip("termios", reason="this system has no pseudo-terminals")


def on_terminal(command, columns=80, **environment):
    """All that it writes."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    usual = {k: v for k, v in os.environ.items() if k not in ("CI", "COLUMNS", "NO_COLOR")}
    env, output = usual | {"TERM": "xterm"} | environment, b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            while chunk := screen.read(4096):
                output += chunk
    return output.decode().replace("\r\n", "\n")
