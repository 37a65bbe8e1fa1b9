"""Leave out the rows of a file that cannot be used, and keep count of why."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from innerworks.circuits.pairs import MAX_PROMPT_TOKENS, Pair, align_pair
from innerworks.core.errors import InputError, InputWarning, UnusablePair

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
        warnings.warn(message, InputWarning, stacklevel=3)
    return KeptPairs(pairs, Counter(earlier) + reasons)


def usable_pairs(pairs: Sequence[Pair], tokenizer: Any, max_tokens: int = MAX_PROMPT_TOKENS) -> KeptPairs:
    """The pairs that this tokenizer can align, with a warning if others are left out.

    Their count by reason is added to any that `read_pairs` made, in the list's `dropped`.
    """
    usable, faults = [], []
    for number, pair in enumerate(pairs, start=1):
        try:
            align_pair(pair, tokenizer, max_tokens)
        except InputError as error:
            message = f"{pair.origin or f'pair {number}'}: {error}"
            # Ids of another tokenizer are a fault of the whole file, even if a few happen to agree.
            if not isinstance(error, UnusablePair) or "token id" in error.reason:
                raise InputError(message) from error
            faults.append((error.reason, message))
        else:
            usable.append(pair)
    return keep(usable, faults, skip=True, earlier=getattr(pairs, "dropped", None))
