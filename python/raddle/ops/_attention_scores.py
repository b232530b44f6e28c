"""How attention turns products into scores: the scale, the cap, a variant and the mask."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import raddle as rd
from raddle.language.derivatives import find_slope

LN2 = math.log(2)
LOG2E = 1 / LN2
# A query whose modified scores are all below this sees no key. Masks spell "hidden" as -1e9 or the
# like, and a float32 log-sum-exp of that size cannot give the backward pass the weights.
LEAST_SCORE = -1e5


class Options(NamedTuple):
    """Those of a call. Kernels take the fields as arguments."""

    scale: Any
    softcap: Any
    # How far a query sees to each side. None is no limit.
    left: Any
    right: Any
    # A positive factor commutes with the maximum, and can then ride in the exponential's argument.
    is_late: bool

    @property
    def is_masked(self) -> bool:
        return self.left is not None or self.right is not None

    def scoring(self, span: Any) -> Scoring:
        """In a kernel, before its grid. `span` is the number of queries and keys together."""
        factor = (self.scale if self.softcap is None else self.softcap) / LN2
        # No window needs to be wider than this, and the compiler then knows that nothing overflows.
        left, right = (None if w is None else min(max(w, 0), span) for w in (self.left, self.right))
        return Scoring(self.scale, self.softcap, left, right, self.is_late, factor)


class Scoring(NamedTuple):
    """The options inside a kernel. Query `i` of `queries` stands at key `i + keys - queries`."""

    scale: Any
    softcap: Any
    left: Any
    right: Any
    is_late: bool
    # From a product, or from its tanh, to a power of 2.
    factor: Any
    # Takes the scaled scores and their keys, and gives others. The factor is then not late.
    modify: Any = None
    # Takes keys, and gives whether each query sees them.
    shows: Any = None
    # The scale of the values.
    gain: Any = 1
    # The share of the exponentials that are polynomials.
    polynomial: float = 0

    def scaled(self, by: Any, *, is_positive: bool) -> Scoring:
        """For products that are too small by this factor."""
        if self.softcap is not None:
            return self._replace(scale=self.scale * by)
        is_late = self.is_late and is_positive
        return self._replace(scale=self.scale * by, is_late=is_late, factor=self.factor * by)

    def keys_seen(self, first: Any, count: Any, keys: Any) -> tuple[Any, Any]:
        """The range of keys that the queries at `count` positions from `first` see."""
        start = 0 if self.left is None else max(first - self.left, 0)
        return start, keys if self.right is None else min(first + count + self.right, keys)

    def queries_seeing(self, first: Any, count: Any, queries: Any) -> tuple[Any, Any]:
        """The range of queries that see `count` keys, the first of them at query `first`."""
        start = 0 if self.right is None else first - self.right
        return start, queries if self.left is None else first + count + self.left

    def squash(self, products: Any) -> Any:
        """The tanh of a cap, if there is one."""
        return products if self.softcap is None else rd.tanh(products * (self.scale / self.softcap))

    def stretch(self, squashed: Any) -> Any:
        """The scores that `modify` takes."""
        return squashed * (self.scale if self.softcap is None else self.softcap)

    def scores(self, products: Any, own: Any, j: Any, keys: Any) -> Any:
        """Of the queries at `own` for the keys `j`, and -inf where those are hidden."""
        s = self.squash(products)
        if self.modify is not None:
            s = self.modify(self.stretch(s), j) * LOG2E
        elif not self.is_late:
            s = s * self.factor
        if self.shows is not None:
            s = rd.where(self.shows(j), s, -rd.inf)
        seen = j < keys
        if self.left is not None:
            seen = seen & (j >= own - self.left)
        if self.right is not None:
            seen = seen & (j <= own + self.right)
        return rd.where(seen, s, -rd.inf)

    def slope(self, products: Any, j: Any) -> Any:
        """Of `modify`, at these products."""
        s = self.stretch(self.squash(products))
        return find_slope(self.modify(s, j), s)

    def exponents(self, scores: Any) -> Any:
        """The powers of 2 that `scores` stand for."""
        return scores * self.factor if self.is_late else scores

    def weights(self, scores: Any, shift: Any) -> Any:
        """`exp2(exponents(scores) - shift)`."""
        powers = rd.fma(scores, self.factor, -shift) if self.is_late else scores - shift
        return rd.exp2(powers, polynomial=self.polynomial)
