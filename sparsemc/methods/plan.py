"""The memory plan of a fit, made before it starts."""

from dataclasses import dataclass

from sparsemc.execution.memory import BASE, Reservation, require, size_text, usable
from sparsemc.execution.runtime import current_runtime
from sparsemc.figures import Figures
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.method import Method

_SEARCHED_RANKS = (256, 128, 64, 32)
# Tuning may have higher ranks only while they leave this share free for caching.
_FREE_SHARE = 0.1
# Measured, in bytes: a row's id and numbers on the client, and a block's entry as it is decoded and mapped.
_PER_ROW, _PER_BLOCK_ENTRY = 90, 44
# An entry as it is cached: as stored, and in about three views.
_PER_CACHED_ENTRY = 30


@dataclass(frozen=True)
class Size:
    rows: int
    cols: int
    entries: int
    block_entries: int
    block_rows: int
    id_bytes: int

    @staticmethod
    def of(data: Matrix) -> "Size":
        blocks, ids = data.snapshot.blocks, data.row_ids.text.nbytes + data.col_ids.text.nbytes
        largest = max(block.entries for block in blocks), max(block.rows for block in blocks)
        return Size(*data.shape, sum(block.entries for block in blocks), *largest, ids)


@dataclass(frozen=True)
class Plan:
    """`peak` is the resident memory expected, which is more than `working` where there is room to cache."""

    reservation: Reservation
    peak: int
    state: int
    cached_share: float

    def figures(self, method: Method, size: Size) -> Figures:
        return Figures(
            rows=size.rows,
            cols=size.cols,
            entries=size.entries,
            memory_limit=current_runtime().memory,
            memory_least=BASE + self.reservation.working,
            memory_peak=self.peak,
            highest_rank=self.reservation.most_rank,
            cached_share=self.cached_share,
            scratch_disk=self.state if self.cached_share < 1 else 0,
            passes=method.usual_passes,
        )


def _working(size: Size, rank: int, threads: int, number_bytes: int) -> tuple[int, int]:
    """Return the bytes that go with the columns, and all the others."""
    lanes = max(rank, 16)
    # The Lanczos basis twice, each thread's sums, and the factors that are kept meanwhile.
    per_col = 2 * number_bytes * (lanes + max(lanes, 128)) + lanes * (24 + (8 + number_bytes) * threads) + 500
    per_thread = _PER_BLOCK_ENTRY * size.block_entries + 8 * number_bytes * lanes * size.block_rows
    return per_col * size.cols, _PER_ROW * size.rows + size.id_bytes + threads * per_thread


def make_plan(size: Size, method: Method, kept_rank: int | None = None) -> Plan:
    """Share the memory out, or refuse and say what would help. `kept_rank` is from an earlier tuning."""
    runtime, shortest = current_runtime(), min(size.rows, size.cols)
    memory, threads = runtime.executor.worker_memory(), runtime.executor.worker_threads()
    given = kept_rank or method.working_rank
    ranks = [
        min(rank, shortest)
        for rank in ([given] if given else _SEARCHED_RANKS)
        if given or rank <= method.highest_rank
    ]
    needs = {rank: _working(size, rank, threads, method.number_bytes) for rank in ranks}
    rank = next((rank for rank in ranks if sum(needs[rank]) <= (1 - _FREE_SHARE) * usable(memory)), ranks[-1])
    for_cols, working = needs[rank][0], sum(needs[rank])
    remedies = [", give a lower --rank" * (rank > 16), ", or fewer --threads" * (threads > 1)]
    if size.cols > size.rows and 2 * for_cols > working:
        remedies.append(
            f". The {size.cols:,} columns take {size_text(for_cols)}, so swapping --row and --col would help"
        )
    require(working, memory, f"Fitting {size.rows:,} × {size.cols:,} at rank {rank}", "".join(remedies))
    # Two generations of means and variances, and the features.
    state = 20 * max(rank if given else min(rank, 32), 16) * size.rows
    wanted = state + _PER_CACHED_ENTRY * size.entries
    cached = min(wanted, usable(memory) - working)
    return Plan(Reservation(working, rank), BASE + working + cached, state, cached / wanted)
