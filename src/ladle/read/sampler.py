"""Takes the sample of a file's records.

Hashing every record would slow a load by a tenth. So a record's key starts with a *pick*, a hash of a few bytes of it
that Arrow works out for a whole batch, and only records with one of the lowest picks are hashed whole. The sample is
the lowest keys, which does not depend on the records' order or on the batches.
"""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh32_intdigest

from ladle.checkpoints.sample import MAX_COUNT, SAMPLE_SIZE, Recipe, Sample, Window, lowest
from ladle.schema.cells import split_evenly
from ladle.schema.convert import as_strings
from ladle.units import KB

_WINDOWS, _WINDOW_BYTES = 3, 8
_MAX_TRIED_COLUMNS, _TRIAL_ROWS = 32, 256
_NEARLY = 0.9
_HASHED_BYTES = 256 * KB
"""How much of a batch is copied for hashing at a time."""
_NOTHING, _BETWEEN_CELLS = pa.scalar(""), pa.scalar("\x1f")
_EMPTY_CELLS = re.compile(b"\x1f\x1f+")
_MIXER, _HALF = pa.scalar(0x9E3779B97F4A7C15, pa.uint64()), pa.scalar(32, pa.uint64())

Columns = Mapping[str, pa.Array]


class Sampler:
    """Takes the sample of each chunk of one file, on any thread. Their sum is the file's."""

    def __init__(
        self, names: Callable[[Sequence[str]], Mapping[str, str]], so_far: Sample, earlier: Mapping[str, Sample]
    ) -> None:
        """`names` gives the columns that count, each with its name in a sample. `earlier` is by the load's id."""
        self._names = lru_cache(maxsize=1)(names)
        self._windows = so_far.recipe.windows
        self._probed = list(earlier)
        self._sought = defaultdict[Recipe, list[Sample]](list)
        for sample in earlier.values():
            self._sought[sample.recipe].append(sample)
        self._sought_picks = cache(partial(_picks_in, self._sought))
        self._lowest_picks = pa.array([], pa.uint64())
        self._lock = threading.Lock()

    def take(self, rows: pa.RecordBatch) -> Sample:
        names = self._names(tuple(rows.schema.names))
        columns = {
            names[name]: cells for name, cells in zip(rows.schema.names, rows.columns, strict=True) if name in names
        }
        if not rows or not columns:
            return Sample()
        picks = cache(partial(_picks, columns, rows=len(rows)))
        with self._lock:
            windows = self._windows = self._windows or self._choose_windows(columns, picks)
        own, hits = Recipe(windows, frozenset(columns)), dict[int, int]()
        keys = _keys(columns, own, picks(windows), self._are_lowest(picks(windows)))
        for recipe, samples in self._sought.items():
            found, theirs = keys, picks(recipe.windows)
            if recipe != own or keys.total() < len(rows):  # of a small file, all records are hashed already
                found = _keys(columns, recipe, theirs, pc.is_in(theirs, self._sought_picks(recipe)))
            hits |= {key: min(found[key], MAX_COUNT) for each in samples for key in found.keys() & each.counts.keys()}
        return Sample(
            own,
            len(rows),
            lowest(keys),
            frozenset(name for name, cells in columns.items() if cells.null_count < len(cells)),
            frozenset(name for name, cells in columns.items() if not cells.null_count),
            hits,
            self._probed,
        )

    def _are_lowest(self, picks: pa.Array) -> pa.Array:
        """Return which picks are among the lowest that any chunk has had so far."""
        with self._lock:
            least = self._lowest_picks
            low = picks.filter(pc.less(picks, least[-1])) if len(least) == SAMPLE_SIZE else picks
            if low:
                self._lowest_picks = least = pa.concat_arrays([least, low]).unique().sort()[:SAMPLE_SIZE]
        return pc.less_equal(picks, least[-1])

    def _choose_windows(self, columns: Columns, picks: Callable[[tuple[Window, ...]], pa.Array]) -> tuple[Window, ...]:
        """Choose the windows that tell the first records apart best, or an earlier load's if they do about as well."""
        rows = min(len(next(iter(columns.values()))), _TRIAL_ROWS)
        trial = {name: cells[:rows] for name, cells in columns.items()} if rows == _TRIAL_ROWS else columns

        @cache
        def distinct(*windows: Window) -> int:
            return len((picks(windows) if trial is columns else _picks(trial, windows, rows)).unique())

        known = max((recipe.windows for recipe in self._sought), key=lambda some: distinct(*some), default=())
        if known and distinct(*known) >= _NEARLY * rows:
            return known
        tried = islice(trial, _MAX_TRIED_COLUMNS)
        ends = (max(Window(name, True), Window(name, False), key=distinct) for name in tried)
        best = tuple(sorted(ends, key=distinct, reverse=True)[:_WINDOWS])
        if distinct(*best[:1]) == rows:  # one more, in case that column repeats further down
            best = best[:2]
        return known if known and distinct(*known) >= _NEARLY * distinct(*best) else best


def joined_cells(columns: Iterable[pa.Array]) -> pa.Array:
    """Return each record as one value."""
    texts, typed = list(columns), defaultdict(list)
    for at, cells in enumerate(texts):
        if cells.type != pa.string():
            typed[cells.type].append(at)
    for places in typed.values():  # a wide table has many of a type, and few rows in a batch
        spelled = as_strings(pa.concat_arrays([texts[at] for at in places]))
        for at, cells in zip(places, split_evenly(spelled, len(places)), strict=True):
            texts[at] = cells
    return pc.binary_join_element_wise(_NOTHING, *texts, _NOTHING, _BETWEEN_CELLS, null_handling="replace").view(
        pa.binary()
    )


def _picks_in(samples: Mapping[Recipe, Sequence[Sample]], recipe: Recipe) -> pa.Array:
    return pc.shift_right(pa.array([key for each in samples[recipe] for key in each.counts], pa.uint64()), _HALF)


def _picks(columns: Columns, windows: Sequence[Window], rows: int) -> pa.Array:
    """Return 32 bits for each record. They are part of the stored format."""
    mixed = _MIXER
    for name, at_end in windows:
        cells = columns[name] if name in columns else pa.nulls(rows)
        cells = cells if cells.type == pa.string() else as_strings(cells)
        cells = (cells.fill_null("") if cells.null_count else cells).view(pa.binary())
        cells = pc.binary_slice(cells, *((-_WINDOW_BYTES, 2**30) if at_end else (0, _WINDOW_BYTES)))
        padded = pc.ascii_lpad(cells.view(pa.string()), _WINDOW_BYTES)
        words = pa.Array.from_buffers(pa.uint64(), rows, [None, padded.buffers()[2]])
        mixed = pc.multiply(pc.bit_wise_xor(mixed, words), _MIXER)
        mixed = pc.bit_wise_xor(mixed, pc.shift_right(mixed, _HALF))
    return pc.shift_right(pc.multiply(mixed, _MIXER), _HALF)


def _keys(columns: Columns, recipe: Recipe, picks: pa.Array, chosen: pa.Array) -> Counter[int]:
    """Count the keys of the chosen records. Neither the columns' order nor an empty or absent cell changes a key."""
    keys, numbers = Counter[int](), pc.indices_nonzero(chosen)
    if not numbers or not (names := sorted(recipe.columns & columns.keys())):
        return keys
    rows = pa.record_batch([columns[name] for name in names], names=names)
    step = max(1, len(rows) * _HASHED_BYTES // max(1, rows.get_total_buffer_size()))
    for some in (numbers[start : start + step] for start in range(0, len(numbers), step)):
        if len(some) == 1:  # it may be as large as `max_record`, so it is copied only once
            row = some[0].as_py()
            keys[_key(picks[row].as_py(), memoryview(joined_cells(rows.slice(row, 1).columns)[0].as_buffer()))] += 1
            continue
        taken = (rows if len(some) == len(rows) else rows.take(some)).columns
        records = joined_cells([cells for cells in taken if cells.null_count < len(some)] or taken[:1])
        distinct, counts = records.value_counts().flatten()
        their_picks = picks.take(some.take(pc.index_in(distinct, records)))
        their_keys = map(_key, their_picks.to_pylist(), distinct.to_pylist())
        for key, count in zip(their_keys, counts.to_pylist(), strict=True):
            keys[key] = keys.get(key, 0) + count
    return keys


def _key(pick: int, record: bytes | memoryview) -> int:
    return pick << 32 | xxh32_intdigest(_EMPTY_CELLS.sub(b"\x1f", record) if _EMPTY_CELLS.search(record) else record)
