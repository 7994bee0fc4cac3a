"""A rehearsal's stand-in for a sink, since made-up rows must not reach the real receiver."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ladle.destinations.scratch import Copy, Scratch
from ladle.destinations.sink import Sink, SinkBatch
from ladle.destinations.sink.locate import check_options, sink_class

_CODE = """
from {module} import StandIn
class {name}(StandIn):
    name, batch_size, concurrency, log = {settings!r}
"""


class StandIn(Sink):
    log: str

    def write(self, batch: SinkBatch) -> None:
        with Path(self.log).open("a") as log:
            log.write(f"{len(batch.rows)} {batch.key}\n")


class _LoggedCopy(Copy):
    def describe(self) -> None:
        return None

    def count_rows(self) -> int:
        """Count them as a receiver would that ignores a key which it has seen."""
        with Path(self.dest).with_name("log").open() as log:
            # ladle: ignore[unbounded-accumulator] a line for each batch of a rehearsal
            return sum(int(line.split()[0]) for line in set(log))


class SinkScratch(Scratch):
    notes = ("The sink's write was not called. A stand-in took the batches, so the sink's own memory is not counted.",)

    @contextmanager
    def copy(self) -> Iterator[Copy]:
        check_options(self.options)
        real, name = sink_class(self.address.shown), self.address.shown.rpartition(":")[2]
        # They are read from the class, since making an instance may do anything. Small batches only take longer.
        sizes = [_at_least_usual(real, setting) for setting in ("batch_size", "concurrency")]
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            (log := Path(folder, "log")).touch()
            settings = "s" + Path(folder).name, *sizes, str(log)
            (file := Path(folder, "stand_in.py")).write_text(
                _CODE.format(module=__name__, name=name, settings=settings)
            )
            yield _LoggedCopy(f"{file}:{name}", self.options)


def _at_least_usual(kind: type[Sink], setting: str) -> int:
    own, usual = getattr(kind, setting), int(getattr(Sink, setting))
    return max(own, usual) if isinstance(own, int) else usual
