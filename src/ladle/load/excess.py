"""Keeps a sample of the rejects that stop a load. They hold row values, so their place is the destination."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ladle.checkpoints.excess import Excess, first_few
from ladle.errors import DestinationError, TooManyRejects
from ladle.load.context import LoadContext


@contextmanager
def keeping_excess(context: LoadContext) -> Iterator[None]:
    """Store the sample of a `TooManyRejects` with its file's checkpoint. Enter it outside any transaction."""
    try:
        yield
    except TooManyRejects as error:
        ledger = context.ledger
        with suppress(DestinationError):  # the rejects are the failure to report
            for checkpoint in ledger.unfinished():
                if (checkpoint.source, checkpoint.run, checkpoint.excess) == (error.source, context.run, None):
                    with ledger.transaction():
                        ledger.save(replace(checkpoint, excess=Excess(error.count, first_few(error.rejects))))
        raise
