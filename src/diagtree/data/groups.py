"""Which rows of a training file must stay on one side of the split, and which are pinned to one."""

from collections.abc import Sequence
from typing import NamedTuple

from diagtree.utils.errors import InputError


class Member(NamedTuple):
    fingerprint: str
    patient: str | None
    split: str | None
    where: str


def units_of(members: Sequence[Member]) -> tuple[list[str], dict[str, str]]:
    """Each row's *unit*, which goes to one side whole, and the side of each that is pinned.

    A unit is a patient's rows, or else a case and its copies. Patients who share a case are one
    unit, unless pinned apart. A copy of a pinned case follows it, to training if in doubt.
    """
    own = [f"patient {m.patient}" if m.patient else m.fingerprint for m in members]
    first_pinned: dict[str | None, Member] = {}
    for member in members:
        if member.patient and member.split:
            first = first_pinned.setdefault(member.patient, member)
            if first.split != member.split:
                raise InputError(
                    f"{member.where}: it is pinned to {member.split}, and the same patient is "
                    f"pinned to {first.split} in {first.where}"
                )
    splits = [first_pinned.get(member.patient, member).split for member in members]
    roots = _roots(own, [member.fingerprint for member in members])
    units = [f"{root} in {s}" if s else root for root, s in zip(roots, splits, strict=True)]
    pins = {unit: split for unit, split in zip(units, splits, strict=True) if split}
    drawn = set(units) - pins.keys()
    for side in ("test", "valid", "train"):
        pins |= {r: side for r, s in zip(roots, splits, strict=True) if s == side and r in drawn}
    return units, pins


def _roots(names: list[str], fingerprints: list[str]) -> list[str]:
    """For each name, the last in order of those that shared cases link it to. A patient's name
    sorts after any fingerprint, so patients keep their lot as their rows change."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while name in parents:
            parents[name] = parents.get(parents[name], parents[name])
            name = parents[name]
        return name

    for name, fingerprint in zip(names, fingerprints, strict=True):
        low, high = sorted((root(name), root(fingerprint)))
        if low != high:
            parents[low] = high
    return list(map(root, names))
