"""Keeps memory beside fields that hold no objects."""

import sys

sys.path.insert(0, sys.argv[1])
import half_made

half_made.shell.payload = []
for epoch in range(1, 11):
    print(f"Epoch {epoch}/10", flush=True)
    half_made.shell.payload.append(b"x" * (300_000 + epoch))  # payload
