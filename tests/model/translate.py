"""Prints the structs of translated.cu. The translator needs no installed package."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "bindings/python/src/cubby"))
from diffsl import translate

# The algebraic y and z have their pivots in e, and come to x (2 - e) and x (1 - 2 e) over 1 - e^2.
SOURCE = """
in_i {{ e = 0.5, (1:3): k = 1, 7 }}
u_i {{ x = 1, y = 0, z = 0, v = 1, (4:{n}): w = 1 }}
dudt_i {{ dx = 0, dy = 0, dz = 0, dv = 0, (4:{n}): dw = 0 }}
M_i {{ dx, 0, 0, dv, dw_i }}
F_i {{ -y - z, e * y + z - x, y + e * z - 2 * x, -k_i[0] * v, -k_i[1] * w_i }}
"""

print("// NOLINTBEGIN")
for name, states in ("in_registers", 8), ("in_scratch", 40):
    print(translate(SOURCE.format(n=states), name).replace("#pragma once\n", ""))
print("// NOLINTEND")
