"""DiffSL models, each with the time to solve it to."""

ROBERTSON = """
in_i { a = 0.04, b = 1e4, c = 3e7 }
u_i { x = 1, y = 0, z = 0 }
F_i { -a * x + b * y * z, a * x - b * y * z - c * y * y, c * y * y }
"""

ROBERTSON_DAE = """
in_i { a = 0.04, b = 1e4, c = 3e7 }
u_i { x = 1, y = 0, z = 0 }
dudt_i { dx = 0, dy = 0, dz = 0 }
M_i { dx, dy, 0 }
F_i { -a * x + b * y * z, a * x - b * y * z - c * y * y, 1 - x - y - z }
"""

HIRES = """
in_i { light = 0.0007, binding = 280 }
u_i { a = 1, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0.0057 }
bound { binding * f * h }
F_i {
  -1.71 * a + 0.43 * b + 8.32 * c + light,
  1.71 * a - 8.75 * b,
  -10.03 * c + 0.43 * d + 0.035 * e,
  8.32 * b + 1.71 * c - 1.12 * d,
  -1.745 * e + 0.43 * f + 0.43 * g,
  -bound + 0.69 * d + 1.71 * e - 0.43 * f + 0.69 * g,
  bound - 1.81 * g,
  -bound + 1.81 * g,
}
"""

LOGISTIC = "in_i { r = 1, k = 1 } u { y = 0.1 } F { r * y * (1 - y / k) }"


def heat(points):
    return f"""
    in {{ d = 1 }}
    A_ij {{
      (0..{points - 1}, 1..{points}): 1,
      (0..{points}, 0..{points}): -2,
      (1..{points}, 0..{points - 1}): 1,
    }}
    u_i {{ (0:{points // 2}): cold = 0, ({points // 2}:{points}): warm = 1 }}
    flow_i {{ A_ij * u_j }}
    F_i {{ d * flow_i }}
    """


MODELS = {
    "robertson": (ROBERTSON, 1e5),
    "robertson_dae": (ROBERTSON_DAE, 1e5),
    "hires": (HIRES, 321.8122),
    "van_der_pol": (
        "in { mu = 100 } u_i { x = 2, v = 0 } F_i { v, mu * (1 - pow(x, 2)) * v - x }",
        50,
    ),
    "dose_until_low": (
        """
        in_i { absorption = 1.2, clearance = 2, volume = 10 }
        u_i { gut = 100, blood = 0 }
        F_i { -absorption * gut, absorption * gut - clearance / volume * blood }
        stop { gut + blood - 5 }
        out { blood / volume }
        """,
        48,
    ),
    "repeated_doses": (
        """
        in_i { rate = 0.2, dose = 10 }
        u_i { x = dose, given = 1 }
        F_i { -rate * x, 0 }
        stop_i { t - 6.1, t - 12.1, t - 18.1 }
        reset_i { x + dose + N, given + 1 }
        """,
        24,
    ),
    "thermostat": (
        """
        in { loss = 0.5 }
        power_i { 15, 0 }
        limit_i { 18, 22 }
        u { x = 20 }
        F { power_i[N] - loss * x }
        stop_i { x - limit_i[0], x - limit_i[1] }
        reset { x + 0.01 * limit_i[(N + 1) % 2] - 0.2 }
        out_i { x, N }
        """,
        3,
    ),
    "heat_12": (heat(12), 5),
    "heat_40": (heat(40), 20),
    "lorenz": (
        """
        in_i { s = 10, r = 28 }  // The usual values.
        b { 8 / 3 }
        u_i { x = 1, y = 1, z = 1 }
        F_i { s * (y - x), x * (r - z) - y, x * y - b * z }
        """,
        1,
    ),
    "competition": (
        """
        in_i { (0:3): r = 1, cross = 0.3 }
        A_ij { (0..3, 0..3): 1, (0, 1): cross, (1:3, 0): 0.2, (1, 2): 0.1 }
        u_i { (0:3): n = 0.2 }
        crowding_i { A_ji * n_j }
        total { n_i }
        F_i { r_i * n_i * (1 - crowding_i) }
        out_i { total, n_i[1:3] }
        """,
        8,
    ),
    "all_to_all": (
        """
        in { k = 0.8 }
        w_i { 0.1, 0.5, 0.9, 1.1 }
        u_i { 0, 1, 2, 3 }
        /* Kuramoto's oscillators */
        gap_ij { u_j - u_i }
        pull_i { sin(gap_ij) }
        F_i { w_i + k / 4 * pull_i }
        """,
        5,
    ),
    "smooth_functions": (
        """
        in { p = 0.7 }
        u_i { x = 0.5 * exp(-p), y = sqrt(p) }
        F_i {
          cos(t * y) + tan(0.3) * x - sinh(x) + tanh(y) * log(1 + p) + sigmoid(x - 4 * y),
          arcsinh(x) - arccosh(2 + y * y) / cosh(x) + log10(2 + x) + pow(1 + y * y, -p) - y,
        }
        """,
        3,
    ),
    "kinks": (
        """
        in { p = 1 }
        xs_i { 0, 0.4, 1.1, 3 }
        ys_i { 1, 3, -1, 0.5 }
        u_i { x = 0.3, y = 0.9 }
        F_i {
          p * interp1d(xs_i, ys_i, x) - abs(y - 2) + min(x, y) * heaviside(t + 1),
          max(x, 0.2) + piecewise(y - 5, 1, y - 1, -y, -y * y) + copysign(0.1, -1),
        }
        """,
        2,
    ),
    "enzyme": (
        """
        in_i { v = 2, k = 0.5, hill = 2.5 }
        u_i { s = 3, q = 0 }
        rate { v * pow(s, hill) / (pow(k, hill) + pow(s, hill)) }
        F_i { -rate, rate - q / (k + v) }
        """,
        4,
    ),
    "coupled_mass": (
        """
        in { c = 2 }
        u_i { x = 1, y = 0, z = 1 }
        dudt_i { dx = 0, dy = 0, dz = 0 }
        M_i { c * dx + dy, (1 + t) * dy, 0 }
        F_i { -x + z, x - y, x * x - z }
        """,
        3,
    ),
    "no_inputs": ("u_i { x = 1, y = 2 } F_i { y, -sin(x) }", 5),
}


# The Bari test set's air pollution: each reaction's rate constant, reactants and products.
_POLLU = [
    (0.35, [1], [2, 3]),
    (26.6, [2, 4], [1]),
    (1.23e4, [5, 2], [1, 6]),
    (8.6e-4, [7], [5, 5, 8]),
    (8.2e-4, [7], [8]),
    (1.5e4, [7, 6], [5, 8]),
    (1.3e-4, [9], [5, 8, 10]),
    (2.4e4, [9, 6], [11]),
    (1.65e4, [11, 2], [1, 10, 12]),
    (9e3, [11, 1], [13]),
    (0.022, [13], [1, 11]),
    (1.2e4, [10, 2], [1, 14]),
    (1.88, [14], [5, 7]),
    (1.63e4, [1, 6], [15]),
    (4.8e6, [3], [4]),
    (3.5e-4, [4], [16]),
    (0.0175, [4], [3]),
    (1e8, [16], [6, 6]),
    (4.44e11, [16], [3]),
    (1240, [17, 6], [5, 18]),
    (2.1, [19], [2]),
    (5.78, [19], [1, 3]),
    (0.0474, [1, 4], [19]),
    (1780, [19, 1], [20]),
    (3.12, [20], [1, 19]),
]


def pollu():
    start = {2: 0.2, 4: 0.04, 7: 0.1, 8: 0.3, 9: 0.01, 17: 0.007}
    rates, changes = [], {i: "0" for i in range(1, 21)}
    for r, (constant, used, made) in enumerate(_POLLU):
        factors = ["light" if r == 0 else str(constant), *(f"y{i}" for i in used)]
        rates.append(f"r{r} {{ {' * '.join(factors)} }}")
        for sign, species in ("-", used), ("+", made):
            for i in species:
                changes[i] += f" {sign} r{r}"
    states = ", ".join(f"y{i} = {start.get(i, 0)}" for i in changes)
    return (
        f"in {{ light = 0.35 }} u_i {{ {states} }} {' '.join(rates)} "
        f"F_i {{ {', '.join(changes.values())} }}"
    )


def chain(states):
    """Reversible reactions in a row, whose rates span four powers of ten."""
    fluxes = [
        f"f{i} {{ {10 ** (i % 5)} * (k * y{i} - y{i + 1} * y{i + 1}) }}" for i in range(states - 1)
    ]
    changes = ["-f0", *(f"f{i} - f{i + 1}" for i in range(states - 2)), f"f{states - 2}"]
    start = ", ".join(f"y{i} = {int(i == 0)}" for i in range(states))
    return f"in {{ k = 1 }} u_i {{ {start} }} {' '.join(fluxes)} F_i {{ {', '.join(changes)} }}"


def plate(side):
    """Diffusion and logistic growth on a square, whose factors fill in."""
    changes = []
    for i in range(side * side):
        row, column = divmod(i, side)
        near = [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
        flow = " + ".join(f"y{r * side + c}" for r, c in near if 0 <= r < side and 0 <= c < side)
        changes.append(f"d * ({flow} - 4 * y{i}) + y{i} * (1 - y{i})")
    start = ", ".join(f"y{i} = {i % 7 / 7}" for i in range(side * side))
    return f"in {{ d = 10 }} u_i {{ {start} }} F_i {{ {', '.join(changes)} }}"


MODELS |= {"pollu": (pollu(), 60), "chain_30": (chain(30), 10), "plate_4": (plate(4), 1)}
