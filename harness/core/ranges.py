"""How large the values of one operation get."""

from dataclasses import dataclass

RANGES_FILE = "ranges.json"


@dataclass(frozen=True)
class Range:
    operation: str
    module: str
    source: str
    dtype: str
    limit: float
    largest: float  # of its results, but for masks
    largest_sum: float | None  # what a sum inside it reaches

    @property
    def overflows(self) -> bool:
        return self.largest > self.limit
