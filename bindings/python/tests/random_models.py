"""Random DiffSL programs, rich in reused labels and in the zeros and NaNs that folding can lose.

They avoid what the real compiler crashes on or gets wrong: tan, sparse transposes, diagonals that
fill a matrix, and blocks that repeat an element of a vector. Nor is a sparse product part of a sum,
where that compiler multiplies the gaps too.
"""

import random

UNARY = "sin cos sinh cosh tanh exp log log10 sqrt abs arcsinh arccosh sigmoid heaviside"
NUMBERS = ["0", "0", "1", "1", "2", "3", "0.5", "1.7", "2.5e-1", "16"]


class Program:
    """Every vector and matrix has the length of u, so that any two can be combined."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.n = self.random.randint(3, 4)
        self.scalars, self.vectors, self.sparse, self.matrices = ["p", "q"], [], [], []
        self.lines = ["in_i { p = 1, q = 2 } k { p - q } xs_i { -1, 0.3, 2 } ys_i { 2, -1, 0.5 }"]
        for i in range(self.random.randint(0, 2)):
            self.add_tensor(f"c{i}")
        states = [f"x{i}" for i in range(self.n)]
        self.lines.append(f"u_i {{ {', '.join(f'{x} = {self.expression(1)}' for x in states)} }}")
        self.scalars += ["t", *states]
        self.vectors.append("u")
        if self.chance(0.3):  # Before any use of a state, which would forbid it.
            self.lines.append(f"v_i {{ x0 = {self.pick(['p', 't', 'x1'])}, 1 }}")
            self.lines.append(f"z_i {{ 1, x0 = {self.pick(['q * x1', 'x2'])} }}")
        for i in range(self.random.randint(1, 4)):
            self.add_tensor(f"w{i}")
        self.lines.append(f"F_i {{ {self.dense_vector(labels=states)} }}")
        self.source = "\n".join(self.lines)

    def chance(self, probability):
        return self.random.random() < probability

    def add_tensor(self, name):
        subscripts, elements, kind = self.pick(
            [
                ("", lambda: self.expression(2), self.scalars),
                ("_i", lambda: self.dense_vector(labels=["x1", "unused"]), self.vectors),
                ("_i", self.sparse_vector, self.sparse),
                ("_i", self.sparse_vector, self.sparse),
                ("_ij", self.matrix, self.matrices),
                ("_ij", self.matrix, self.matrices),
            ]
        )
        self.lines.append(f"{name}{subscripts} {{ {elements()} }}")
        kind.append(name)

    def dense_vector(self, labels):
        if self.sparse and self.chance(0.7):
            return f"{self.pick(self.sparse)}_i {self.pick('+-')} {self.expression(1, 'i')}"
        if self.vectors and self.chance(0.4):
            return f"{self.pick(self.vectors)}_i + {self.expression(2, 'i')}"
        if self.vectors and self.chance(0.3):
            return f"{self.pick(self.vectors)}_i[1:{self.n}], {self.expression(2)}"
        may_label = "u" not in self.vectors or "x0" in labels
        label = f"{self.pick(labels)} = " if may_label and self.chance(0.4) else ""
        return label + ", ".join(self.expression(3) for _ in range(self.n))

    def sparse_vector(self):
        if self.matrices and self.vectors and self.chance(0.8):
            return f"{self.pick(self.matrices)}_ij * {self.pick(self.vectors)}_j"
        if self.sparse and self.chance(0.5):
            return f"{self.pick(self.sparse)}_i {self.pick('*/')} ({self.expression(1, 'i')})"
        places = [*sorted(self.random.sample(range(self.n - 1), self.n - 2)), self.n - 1]
        return ", ".join(f"({i}): {self.expression(1)}" for i in places)

    def matrix(self):
        n, last = self.n, self.n - 1
        if len(self.matrices) > 1 and self.chance(0.5):
            a, b = self.random.sample(self.matrices, 2)
            return f"{a}_ij {self.pick('+-*')} {b}_ij"
        if self.matrices and self.chance(0.5):
            return f"{self.pick(self.matrices)}_ij * ({self.expression(2, 'ij')})"
        if self.chance(0.4):
            bands = [f"0..{n}, 0..{n}", f"1..{n}, 0..{last}", f"0..{last}, 1..{n}"]
            places = self.pick([bands[:1], bands[:2], bands, [f"0:{n}, 0:{n}"]])
            return ", ".join(f"({each}): {self.pick(['k', '-2', '1 - 1'])}" for each in places)
        cells = [f"{i}, {j}" for i in range(n) for j in range(n)]
        places = [*self.random.sample(cells[:-1], self.random.randint(1, 2 * n)), cells[-1]]
        return ", ".join(f"({each}): {self.expression(1)}" for each in places)

    def expression(self, depth, axes=""):
        if depth == 0 or self.chance(0.2):
            return self.operand(axes)
        a, b, c = (self.expression(depth - 1, axes) for _ in range(3))
        return self.pick(
            [
                *(f"({a} {operator} {b})" for operator in "+-**/"),
                f"{a} {self.pick('+-*/')} {b} {self.pick('+-*/')} {c}",
                f"(-({a}))",
                f"{self.pick(UNARY.split())}({a})",
                f"{self.pick(UNARY.split())}({a})",
                f"{self.pick(['min', 'max', 'pow', 'copysign'])}({a}, {b})",
                f"pow({a}, {self.pick(['0', '1', '2', '-1', '-3', '0.5'])})",
                f"piecewise({a}, {b}, {c})",
                f"interp1d(xs_i, ys_i, {self.pick(['k', '3 * k', '0.1'])})" if depth == 3 else a,
            ]
        )

    def operand(self, axes):
        if axes and self.vectors and self.chance(0.6):
            return f"{self.pick(self.vectors)}_{self.pick(axes)}"
        if self.vectors and self.chance(0.15):
            return f"{self.pick(self.vectors)}_i[{self.random.randrange(self.n)}]"
        return self.pick(NUMBERS if self.chance(0.4) else self.scalars)
