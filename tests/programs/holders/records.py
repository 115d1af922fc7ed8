"""Keeps objects in the fields of NumPy's record arrays."""

import numpy as np

table = np.zeros(10, [("flag", "i1"), (("A title", "blob"), "O")])
nested = np.zeros(5, [("step", "i8"), ("sample", [("weight", "f4"), ("pair", "O", (2,))])])

for epoch in range(10):
    print(f"Epoch {epoch + 1}/10", flush=True)
    table["blob"][epoch] = b"x" * (300_000 + epoch)  # packed
    nested["sample"]["pair"][epoch // 2, epoch % 2] = b"y" * (300_000 + epoch)  # nested
