"""Monte Carlo tree search, with the model's guesses as its prior.

A level of the tree is one choice, and a leaf is a candidate. A trial tells by how much the guess
was off, and that surprise corrects the guesses of all that share a part of its path.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict

Path = tuple[int, ...]

# Times are compared as logarithms. A branch that is untried gets about this much credit.
_EXPLORATION = 0.03
_SURPRISE_OF_FAILURE = math.log(1.5)


class Tree:
    def __init__(self, guesses: dict[Path, float]) -> None:
        self.guesses = guesses
        self._untried = {path for path, guess in guesses.items() if guess < math.inf}
        self._visits: Counter[Path] = Counter()
        self._surprises: dict[Path, list[float]] = defaultdict(list)

    def prune(self, seconds: float) -> None:
        """Drops the candidates that are guessed to take longer."""
        self._untried = {path for path in self._untried if self.guesses[path] <= seconds}

    def _correct(self, node: Path) -> float:
        """The mean surprise, in which the parent's counts as one more trial."""
        known = self._surprises[node]
        if not node:
            return sum(known) / max(len(known), 1)
        return (sum(known) + self._correct(node[:-1])) / (len(known) + 1)

    def select(self) -> Path | None:
        """The next candidate. It counts as visited at once, so that parallel trials spread out."""
        node: Path = ()
        leaves = sorted(self._untried)
        while leaves and node != leaves[0]:
            children: dict[Path, list[Path]] = defaultdict(list)
            for leaf in leaves:
                children[leaf[: len(node) + 1]].append(leaf)
            self._visits[node] += 1
            ranks = {child: self._rank(child, below) for child, below in children.items()}
            node = min(ranks, key=ranks.__getitem__)
            leaves = children[node]
        if not leaves:
            return None
        self._untried.remove(node)
        return node

    def _rank(self, node: Path, leaves: list[Path]) -> float:
        hope = math.sqrt(math.log(1 + self._visits[node[:-1]]) / (1 + self._visits[node]))
        best = min(self.guesses[leaf] for leaf in leaves)
        return math.log(best) + self._correct(node) - _EXPLORATION * hope

    def record(self, path: Path, seconds: float | None) -> None:
        """None is a failure."""
        if seconds is None:
            surprise = self._correct(()) + _SURPRISE_OF_FAILURE
        else:
            surprise = math.log(seconds / self.guesses[path])
        for length in range(seconds is None, len(path) + 1):
            self._surprises[path[:length]].append(surprise)
