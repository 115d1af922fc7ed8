"""Copies 4 MiB an epoch through a pinned buffer. With "keep", the buffer stays alive."""

import sys

import cupy
import cupyx
import numpy

kept = []
for epoch in range(1, 11):
    print(f"Epoch {epoch}/10", flush=True)
    buffer = cupyx.zeros_pinned(4 << 20, numpy.uint8)  # pinned
    cupy.asarray(buffer)
    cupy.cuda.Device().synchronize()
    if sys.argv[1] == "keep":
        kept.append(buffer)
