"""Counts the review's features by status, incrementally."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...common.schema import LayerName, Status
from ..review.session import is_known_lake
from ..review.store import FeatureKey, Row

LAKE, KNOWN_LAKE, POSSIBLE_MISS = range(3)

Category = tuple[int, str]  # one of the three kinds above, and the status


@dataclass(frozen=True)
class ReviewCounts:
    """The statuses count the lakes and the known lakes without a match."""

    candidates: int
    accepted: int
    rejected: int
    flagged: int
    absent_known_lakes: int  # which the analyst has confirmed
    possible_misses: int  # undecided suggestions, other than known lakes
    undecided_suggestions: int  # with known lakes

    @property
    def reviewed(self) -> int:
        return self.accepted + self.rejected

    @property
    def total(self) -> int:
        return self.reviewed + self.candidates + self.flagged


class LakeCounter:
    """Call `update_keys` after each change to `lakes`."""

    def __init__(self, lakes: Mapping[FeatureKey, Row]) -> None:
        self._lakes = lakes
        self._categories = {key: _get_category(key, lake) for key, lake in lakes.items()}
        self._counts = Counter(self._categories.values())

    def update_keys(self, keys: Iterable[FeatureKey]) -> None:
        """Count the created, changed or deleted features `keys` again."""
        for key in keys:
            if category := self._categories.pop(key, None):
                self._counts[category] -= 1
            if key in self._lakes:
                category = self._categories[key] = _get_category(key, self._lakes[key])
                self._counts[category] += 1

    def get_counts(self, excluded_keys: Iterable[FeatureKey]) -> ReviewCounts:
        """Return the counts without `excluded_keys`."""
        categories = self._categories
        counts = self._counts - Counter(categories[k] for k in excluded_keys if k in categories)
        totals = {status: counts[LAKE, status] + counts[KNOWN_LAKE, status] for status in Status}
        possible_misses = counts[POSSIBLE_MISS, Status.CANDIDATE]
        return ReviewCounts(
            candidates=totals[Status.CANDIDATE],
            accepted=totals[Status.ACCEPTED],
            rejected=totals[Status.REJECTED],
            flagged=totals[Status.FLAGGED],
            absent_known_lakes=counts[KNOWN_LAKE, Status.REJECTED],
            possible_misses=possible_misses,
            undecided_suggestions=possible_misses + counts[KNOWN_LAKE, Status.CANDIDATE],
        )


def _get_category(key: FeatureKey, lake: Row) -> Category:
    if key.layer_name == LayerName.LAKES:
        return LAKE, lake["status"]
    return KNOWN_LAKE if is_known_lake(key, lake) else POSSIBLE_MISS, lake["status"]
