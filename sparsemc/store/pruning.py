"""Removing what no snapshot or model needs."""

import dataclasses
import time
from collections import defaultdict

from sparsemc.store.arrays import group_metadata
from sparsemc.store.files import TEMPORARY_PREFIX, VERSION_NAME, members, size_and_age, write_whole
from sparsemc.store.locations import Location
from sparsemc.store.locks import Lock
from sparsemc.store.snapshots import manifest_of, manifests, read_snapshot, unfinished_segments
from sparsemc.store.versions import current_version


def unneeded_in_store(root: Location, grace: float, writing: bool) -> list[Location]:
    """Return what is referenced by no snapshot in use, and is not a writer's that may still be at work.

    A snapshot is in use if it is the latest, was until `grace` seconds ago, or is locked by a reader.
    """
    cutoff = time.time() - grace
    # Listed before the snapshots are, so that anything committed meanwhile is seen to be referenced.
    stored = [
        member
        for folder in ("segments", "blocks")
        for member in members(root / folder)
        if member.name != "zarr.json"
    ]
    unfinished = [
        m
        for folder in (root, root / "snapshots")
        for m in members(folder)
        if m.name.startswith(TEMPORARY_PREFIX)
    ]
    needed, ever_committed, found = set[Location](), set[Location](), manifests(root)
    for manifest, following in zip(found, [*found[1:], None], strict=False):
        snapshot = read_snapshot(manifest)
        own = {root / "segments" / s.name for s in snapshot.segments} | {
            root / "blocks" / b.name for b in snapshot.blocks
        }
        ever_committed |= own
        if (
            following is None
            or following.stat().st_mtime > cutoff
            or not Lock(manifest, exclusive=True, wait=False).taken
        ):
            needed |= own
    superseded = [member for member in stored if member in ever_committed and member not in needed]
    if writing:
        return superseded
    stale = [member for member in unfinished if _written(member) < cutoff]
    resumable = [member for member in unfinished if member not in stale and member.parent == root]
    adopted = {name for member in resumable for name in unfinished_segments(member)}
    by_writer = defaultdict(list)
    for member in stored:
        if member not in ever_committed:
            by_writer[member.name.partition("-")[0]].append(member)
    for own_members in by_writer.values():
        if all(member.name not in adopted and _written(member) < cutoff for member in own_members):
            stale += own_members
    return superseded + stale


def empty_old_manifests(root: Location, first_whole: int, *, has_gaps: bool = False) -> None:
    """Keep only the numbers of a home's manifests before this one.

    The oldest go first, so it need look back only as far as an empty one, unless the home `has_gaps`.
    """
    whole = []
    for number in range(first_whole - 1, 0, -1):
        if (old := read_snapshot(manifest_of(root, number))).segments:
            whole.append(dataclasses.replace(old, segments=(), blocks=(), ledger=None))
        elif not has_gaps:
            break
    for empty in reversed(whole):
        write_whole(manifest_of(root, empty.number), group_metadata(dataclasses.asdict(empty)))


def unneeded_in_model(root: Location, grace: float, writing: bool) -> list[Location]:
    cutoff, found, current = time.time() - grace, members(root), current_version(root)
    ours = (m for m in found if VERSION_NAME.fullmatch(m.name) or m.name.startswith(TEMPORARY_PREFIX))
    return [member for member in ours if not writing and member != current and _written(member) < cutoff]


def _written(path: Location) -> float:
    return path.stat().st_mtime if path.is_file() else size_and_age(path)[1]
