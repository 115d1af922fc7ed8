"""Like stacks.py, in a child whose parent has run the same code."""

import json
import os

from stacks import leak, seen

leak("parent")
if os.fork() == 0:
    seen.clear()
    leak("child")
    print(json.dumps(seen))
else:
    os.wait()
