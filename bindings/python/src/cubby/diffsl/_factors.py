"""Plans a sparse LU factorisation: the order of its pivots, and the entries that fill in."""

import heapq
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

# Beyond this, the tables take too long to compile.
_MAX_ENTRIES = 100_000


@dataclass(frozen=True)
class Factors:
    """Pivot k is in the row `equations[k]` and the column `states[k]` of the matrix. `rows[k]` has
    the columns of L and U in that row, ascending and numbered by their pivots."""

    equations: list[int]
    states: list[int]
    rows: list[list[int]]

    @property
    def entries(self) -> int:
        return sum(map(len, self.rows))

    @property
    def products(self) -> int:
        """The multiplications of one factorisation and one solve."""
        upper = [len(row) - row.index(k) for k, row in enumerate(self.rows)]
        return self.entries + sum(upper[j] for k, row in enumerate(self.rows) for j in row if j < k)


def match_pivots(candidates: Sequence[Sequence[int]]) -> list[int] | None:
    """A column of its own for each row, from its candidates, and if possible the first of them."""
    columns = [-1] * len(candidates)
    owners: dict[int, int] = {}
    for row, each in enumerate(candidates):
        if each and owners.setdefault(each[0], row) == row:
            columns[row] = each[0]
    for row in range(len(candidates)):
        if columns[row] < 0 and not _augment(row, candidates, columns, owners):
            return None
    return columns


def _augment(
    start: int, candidates: Sequence[Sequence[int]], columns: list[int], owners: dict[int, int]
) -> bool:
    """Finds the shortest augmenting path from a row that has no column yet, and flips it."""
    reached_from: dict[int, int] = {}
    waiting = deque([start])
    while waiting:
        row = waiting.popleft()
        for column in candidates[row]:
            if column in reached_from:
                continue
            reached_from[column] = row
            if column in owners:
                waiting.append(owners[column])
                continue
            while column >= 0:
                owners[column] = row = reached_from[column]
                columns[row], column = column, columns[row]
            return True
    return False


def plan_factors(pattern: Sequence[set[int]], pivots: Sequence[int]) -> Factors | None:
    """Orders the pivots by Markowitz's rule: next comes the one that updates the fewest entries.
    Gives None if too many fill in."""
    row_of = {column: row for row, column in enumerate(pivots)}
    # From here on, a column has the number of its pivot's row.
    rows = [{row_of[column] for column in each} for each in pattern]
    right = [each - {i} for i, each in enumerate(rows)]
    below: list[set[int]] = [set() for _ in rows]
    for i, each in enumerate(right):
        for j in each:
            below[j].add(i)

    def cost(k: int) -> tuple[int, int]:
        return len(right[k]) * len(below[k]), k

    waiting = sorted(map(cost, range(len(rows))))
    place: dict[int, int] = {}
    entries = sum(map(len, rows))
    while waiting:
        _, k = listed = heapq.heappop(waiting)
        if k in place or listed != cost(k):
            continue
        place[k] = len(place)
        for i in below[k]:
            right[i].remove(k)
            filled = right[k] - rows[i]
            entries += len(filled)
            rows[i] |= filled
            right[i] |= filled
            for j in filled:
                below[j].add(i)
        for j in right[k]:
            below[j].remove(k)
        for changed in right[k] | below[k]:
            heapq.heappush(waiting, cost(changed))
        if entries > _MAX_ENTRIES:
            return None
    return Factors(
        list(place), [pivots[k] for k in place], [sorted(place[j] for j in rows[k]) for k in place]
    )
