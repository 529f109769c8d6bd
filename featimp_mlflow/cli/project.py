"""The entry point of `mlflow run`, which hands over all overrides as one argument, in another folder."""

import os
import shlex
import sys

import psutil

from featimp_mlflow.cli.main import main

if __name__ == "__main__":
    # Back to where the user typed the command: relative paths, and a relative SQLite URI, start there.
    caller = next(each for each in psutil.Process().parents() if each.name() not in ("bash", "sh", "cmd.exe"))
    os.chdir(caller.cwd())
    words = shlex.shlex(" ".join(sys.argv[1:]), posix=True)
    words.whitespace_split, words.commenters = True, ""
    main(list(words))
