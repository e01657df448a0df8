"""A whole run: stagers, a hundred particles that drift along x, and reading back."""

import jitstager
import numpy as np

ids = np.arange(1, 101)
with jitstager.launch("out", "x > 50", overwrite=True), jitstager.Tap("atoms") as tap:
    for timestep in range(0, 30, 10):
        position = np.column_stack([ids - 1.0 + timestep, (ids - 1) % 10])
        tap.put(timestep, {"id": ids, "x,y": position}, time=0.5 * timestep)

for step in jitstager.open("out"):
    print(step.timestep, step.count, step["x"].mean())
