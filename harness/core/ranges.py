"""The largest values that one operation produces, for overflow reports."""

from dataclasses import dataclass

RANGES_FILE = "ranges.json"


@dataclass(frozen=True)
class Range:
    operation: str
    module: str
    source: str
    dtype: str
    limit: float
    largest: float  # over its results, excluding masks
    largest_sum: float | None  # the largest intermediate sum

    @property
    def overflows(self) -> bool:
        return self.largest > self.limit
