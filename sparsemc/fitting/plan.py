"""The memory plan of a fit, made before it starts."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from sparsemc.errors import InputError
from sparsemc.execution.memory import (
    BASE,
    ID_COPIES,
    needed_memory,
    output_bytes,
    reserving,
    shortage,
    size_text,
    table_room,
    usable,
)
from sparsemc.execution.runtime import current_runtime
from sparsemc.fitting.method import Method
from sparsemc.fitting.recipe import Recipe
from sparsemc.ingestion.build.census import Census, TooManyIdsError
from sparsemc.ingestion.build.sorting import MOST_ROWS, block_entries
from sparsemc.kernels.ahead import compile_ahead
from sparsemc.kernels.panels import padded
from sparsemc.matrix.columns import TRANSPOSING_BYTES
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import slice_length
from sparsemc.summaries import Summary

# Compiling in a second process takes about 400 MB.
_ROOM_TO_COMPILE = 2_000_000_000
_SEARCHED_RANKS = (256, 128, 64, 32)
# Tuning may have higher ranks only while the columns' state stays in memory, and leaves this share free.
_FREE_SHARE = 0.1
# Measured, in bytes: a row's id and numbers on the client, and a block's entry as it is decoded and mapped.
_PER_ROW, _PER_BLOCK_ENTRY = 90, 44
# Also measured: a column's numbers, and how many of a block's states a visit has at once.
_PER_COLUMN, _ROW_COPIES = 110, 6
# An entry as it is cached: as stored and transposed, and in two views of each. And as it is transposed twice.
_PER_CACHED_ENTRY, _PER_SPILLED_ENTRY = 36, 16
# The largest block is up to this many times the size aimed at.
_BLOCK_SPREAD = 1.5


@dataclass(frozen=True)
class Size:
    rows: int
    cols: int
    entries: int
    block_entries: int
    block_rows: int
    id_bytes: int

    @staticmethod
    def once_sorted(whole: Census, thread_memory: int) -> "Size":
        rows, lines = max(whole.rows, 1), max(whole.lines, 1)
        block = min(block_entries(lines, thread_memory), lines)
        block_rows = min(rows * block // lines + 1, MOST_ROWS)
        return Size(rows, max(whole.cols, 1), whole.lines, block, block_rows, whole.id_bytes)

    @staticmethod
    def of(data: Matrix) -> "Size":
        blocks, ids = data.snapshot.blocks, data.row_ids.text.nbytes + data.col_ids.text.nbytes
        largest = max(block.entries for block in blocks), max(block.rows for block in blocks)
        return Size(*data.shape, sum(block.entries for block in blocks), *largest, ids)


@dataclass(frozen=True)
class Plan:
    """`peak` is the resident memory expected, which is more than `working` where there is room to cache."""

    working: int
    most_rank: int
    peak: int
    state: int
    cached_share: float

    def summary(self, recipe: Recipe, size: Size) -> Summary:
        return Summary(
            rows=size.rows,
            cols=size.cols,
            entries=size.entries,
            memory_limit=current_runtime().memory,
            memory_least=BASE + self.working,
            memory_peak=self.peak,
            highest_rank=self.most_rank,
            cached_share=self.cached_share,
            scratch_disk=self.state + _PER_SPILLED_ENTRY * size.entries if self.cached_share < 1 else 0,
            passes=recipe.usual_passes,
        )


def _column_state(size: Size, method: Method, rank: int) -> int:
    """Return the bytes of the Lanczos basis, twice, and of the factors that are kept meanwhile."""
    lanes = max(rank, 16)
    return size.cols * (2 * method.number_bytes * (lanes + max(lanes, 128)) + 24 * lanes)


def _working(size: Size, method: Method, rank: int, memory: int) -> int:
    """Return the bytes that must stay in memory."""
    lanes, threads = padded(max(rank + 2, 16)), current_runtime().executor.worker_threads()
    row_bytes, room = method.number_bytes * lanes, table_room(memory)
    numbers = _PER_ROW * size.rows + _PER_COLUMN * size.cols + size.id_bytes
    stripe = min(max(row_bytes * max(size.rows, size.cols), TRANSPOSING_BYTES * size.entries), room)
    of_block = _PER_BLOCK_ENTRY * size.block_entries + _ROW_COPIES * row_bytes * size.block_rows
    # Its part of the Lanczos basis with the vectors made from that, or of a model as that is written.
    of_slice = min(slice_length(size.cols), size.cols) * (
        10 * row_bytes + method.number_bytes * max(lanes, 128)
    )
    whole_columns = method.holds_columns * _column_state(size, method, rank)
    # The ids are copied only as they are read or written, when there is no stripe.
    return (
        numbers
        + max(stripe, (ID_COPIES - 1) * size.id_bytes)
        + threads * max(of_block, of_slice)
        + whole_columns
    )


def _ranks(size: Size, method: Method, given: int | None) -> list[int]:
    ranks = [given] if given else [rank for rank in _SEARCHED_RANKS if rank <= method.highest_rank]
    return [min(rank, size.rows, size.cols) for rank in ranks]


def _most_working(size: Size, method: Method, rank: int) -> int:
    """Return the working space under any limit. With more memory, the input is cut into larger blocks."""
    uncut = Size.once_sorted(Census(size.rows, size.cols, size.entries, size.id_bytes), thread_memory=1 << 50)
    largest = dataclasses.replace(
        size,
        block_entries=max(size.block_entries, int(_BLOCK_SPREAD * uncut.block_entries)),
        block_rows=max(size.block_rows, min(int(_BLOCK_SPREAD * uncut.block_rows), MOST_ROWS)),
    )
    working = _working(largest, method, rank, memory=0)
    # The room for a stripe grows with the memory too.
    for _ in range(5):
        working = _working(largest, method, rank, needed_memory(working))
    return working


@contextlib.contextmanager
def reading_for(recipe: Recipe) -> Iterator[None]:
    """If reading is refused for lack of memory, ask for enough to fit as well."""
    runtime = current_runtime()
    if runtime.threads > 1 and runtime.memory >= _ROOM_TO_COMPILE:
        compile_ahead()
    try:
        yield
    except TooManyIdsError as refusal:
        size = Size.once_sorted(refusal.census, current_runtime().thread_memory)
        fitting = _most_working(size, recipe.method, _ranks(size, recipe.method, recipe.working_rank)[-1])
        what = f"Reading and fitting about {size.rows:,} × {size.cols:,}"
        memory = current_runtime().executor.worker_memory()
        raise InputError(shortage(max(refusal.working, fitting), memory, what)) from None


@contextlib.contextmanager
def planned(recipe: Recipe, data: Matrix) -> Iterator[Plan]:
    """Refuse a fit that would not fit in memory, or else keep its working space free."""
    plan = make_plan(Size.of(data), recipe)
    with reserving(plan.working):
        yield plan


def make_plan(size: Size, recipe: Recipe) -> Plan:
    """Share the memory out, or refuse and say what would help."""
    runtime, method = current_runtime(), recipe.method
    memory, threads = runtime.executor.worker_memory(), runtime.executor.worker_threads()
    given = recipe.working_rank
    ranks = _ranks(size, method, given)
    needs = {rank: _working(size, method, rank, memory) for rank in ranks}
    in_memory = {
        rank: needs[rank] + (not method.holds_columns) * _column_state(size, method, rank) for rank in ranks
    }
    rank = next((rank for rank in ranks if in_memory[rank] <= (1 - _FREE_SHARE) * usable(memory)), ranks[-1])
    working, for_cols = needs[rank], _column_state(size, method, rank)
    remedies = [", give a lower --rank" * (rank > 16), ", or fewer --threads" * (threads > 1)]
    if method.holds_columns and size.cols > size.rows and 2 * for_cols > working:
        remedies.append(
            f". The {size.cols:,} columns take {size_text(for_cols)}, so swapping --row and --col would help"
        )
    if working + output_bytes(memory) > usable(memory):
        what = f"Fitting {size.rows:,} × {size.cols:,} at rank {rank}"
        raise InputError(shortage(_most_working(size, method, rank), memory, what, "".join(remedies)))
    # Two generations of means and variances, and the features.
    state = 20 * max(rank if given else min(rank, 32), 16) * size.rows + (not method.holds_columns) * for_cols
    wanted = state + _PER_CACHED_ENTRY * size.entries
    cached = min(wanted, usable(memory) - working)
    return Plan(working, rank, BASE + working + cached, state, cached / wanted)
