"""Usage: many_leaks.py KNOWN NEW SEED. Each of KNOWN + NEW lines of one function keeps about 20 kB an epoch.

The seed moves the known lines' sizes by up to 3%. The new lines come last.
"""

import random
import sys

import leakscan

known, new, seed = (int(word) for word in sys.argv[1:])
draw = random.Random(seed)
sizes = [draw.randint(19400, 20600) for _ in range(known)] + [18000] * new
body = "".join(f"    kept[{line}][epoch] = bytes({size})\n" for line, size in enumerate(sizes))
scope = {"kept": [[None] * 12 for _ in sizes]}
exec(compile(f"def step(epoch):\n{body}", "lines.py", "exec"), scope)
for epoch in range(12):
    leakscan.epoch()
    scope["step"](epoch)
