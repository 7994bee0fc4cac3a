"""Gives a table's copy what the table remembers of its sender's files, such as the order of day and month."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ladle.checkpoints import Checkpoint, Status
from ladle.destinations.scratch import Copy
from ladle.errors import Forbidden


def latest_loads(real: Copy) -> Sequence[Checkpoint]:
    """Return the real table's latest finished loads, newest first. Nothing is written."""
    with suppress(Forbidden), real.open() as destination:
        if destination.describe() and destination.ledger.tables.exist():
            return destination.ledger.recently_finished()
    return ()


def remember(copy: Copy, loads: Sequence[Checkpoint]) -> None:
    """Record the loads as replaced: a load goes by what they settled, and does not take the file for one of them."""
    with copy.open() as destination:
        (ledger := destination.ledger).tables.ensure()
        for load in reversed(loads):
            with ledger.transaction():
                ledger.add(replace(load, target=ledger.target, head=load.id, status=Status.REPLACED, owner="", due=0))
