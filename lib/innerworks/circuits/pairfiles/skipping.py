"""Leave out the rows of a file that cannot be used, and keep count of why."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from innerworks.circuits.engine.pairs import Pair
from innerworks.pipeline.errors import InputError

HOW_TO_SKIP = "To leave such rows out, set `skip_unusable` (--skip-unusable)."


class KeptPairs(list[Pair]):
    """A list of pairs. `dropped` counts, by reason, the rows that were left out on the way to it."""

    def __init__(self, pairs: Iterable[Pair] = (), dropped: Mapping[str, int] | None = None) -> None:
        super().__init__(pairs)
        self.dropped = dict(dropped or {})


def keep(
    pairs: Sequence[Pair],
    faults: Sequence[tuple[str, str]],
    *,
    skip: bool,
    earlier: Mapping[str, int] | None = None,
) -> KeptPairs:
    """The good pairs, if the bad ones may be skipped.

    Args:
        faults: Each bad row's reason, and its message, which names the row.
        earlier: What an earlier step dropped.
    """
    reasons, total = Counter(reason for reason, _ in faults), len(pairs) + len(faults)
    if faults:
        first = faults[0][1]
        if not pairs:
            raise InputError(first + (f" None of the {total:,} rows can be used." if total > 1 else ""))
        if not skip:
            raise InputError(f"{first} {len(faults):,} of {total:,} rows cannot be used. {HOW_TO_SKIP}")
        counts = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common())
        message = f"Skipped {len(faults):,} of {total:,} rows ({counts}). The first is {first}"
        warnings.warn(message, stacklevel=3)
    return KeptPairs(pairs, Counter(earlier) + reasons)
