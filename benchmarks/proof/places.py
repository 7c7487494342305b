"""Lets a generated program compute with a fault of the kind that a compiler could give it."""

from dataclasses import dataclass

# How large each kind of fault may be.
AMOUNTS = {
    "wrong scale": (1.01, 0.99, 1.01, 0.99, 1.03, 0.9, 2),
    "wrong zero point": (1, -1, 1, -1, 8),
    "wrong clamp": (0.95, 0.87, 0.75, 0.5),  # the share of the range that is left
    "wrong rounding": (None,),
    "no sign extension": (None,),
    "wrong nibble order": (None,),
    "dropped term": (None,),
    "doubled term": (None,),
    "unflipped kernel": (None,),
}


@dataclass
class Places:
    """Lists the places at which a program could go wrong as it runs, and spoils one if asked."""

    wrong: int | None = None
    amount: float | None = None
    kinds: tuple[str, ...] = ()

    def at(self, kind, right, spoilt):
        self.kinds += (kind,)
        return spoilt(self.amount) if len(self.kinds) - 1 == self.wrong else right

    def some_wrong(self, count, rng):
        """After a run, yields up to `count` different faults with their kinds, a kind at a time."""
        left = {
            kind: [(n, a) for n, own in enumerate(self.kinds) if own == kind for a in amounts]
            for kind, amounts in AMOUNTS.items()
        }
        while count and any(left.values()):
            for kind in rng.permutation([kind for kind in left if left[kind]])[:count]:
                fault = left[kind][rng.integers(len(left[kind]))]
                left[kind] = [other for other in left[kind] if other != fault]
                count -= 1
                yield str(kind), Places(*fault)
