"""The real command, in a process of its own."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "qtquant"]


def qtquant(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stderr
    return done
