"""A load into a file that is killed. This module is light, since each killed process imports it."""

import itertools
import os
import signal
from pathlib import Path

from ladle.destinations.file.jsonl import JsonLines
from ladle.destinations.file.parquet import Parquet
from ladle.load.run import load
from ladle.options import Options
from ladle.report import Watcher
from tests.support.killing import before_each_step


def small_groups(patch=setattr):
    for kind in (Parquet, JsonLines):
        patch(kind, "group_bytes", lambda self, memory: 1200)


def load_until_killed(sources, dest, options, phase, step):
    """The steps are counted from the start of that phase."""
    steps, phases = itertools.count(1), set()

    class Follower(Watcher):
        def progress(self, progress):
            phases.add(progress.phase)

    def die():
        if phase in phases and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    small_groups()
    before_each_step(die, "ledger.db", (os, "link"), (Path, "replace"))
    load(sources, dest, Options.parse(options), Follower())
