"""The entry point of `mlflow run`, which hands over all overrides as one argument, in another folder."""

import os
import shlex
import sys

import psutil

from featimp_mlflow.cli.main import main
from featimp_mlflow.cli.printing import say

if __name__ == "__main__":
    # Back to where the user typed the command: relative paths, and a relative SQLite URI, start there.
    caller = next(each for each in psutil.Process().parents() if each.name() not in ("bash", "sh", "cmd.exe"))
    os.chdir(caller.cwd())
    try:
        words = shlex.split(" ".join(sys.argv[1:]))
    except ValueError:
        say("error: the overrides hold a quote that is not closed. Quote them as you would in a shell.")
        sys.exit(2)
    main(words)
