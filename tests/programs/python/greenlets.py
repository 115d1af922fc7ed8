"""Like stacks.py, for greenlets that switch while their C stacks overlap."""

import json

from greenlet import getcurrent, greenlet
from stacks import leak, seen


def work(name, depth):
    if depth:
        return list(map(work, [name], [depth - 1]))
    for turn in range(200):
        garbage = [bytes(2000), str(turn)]
        getcurrent().parent.switch(garbage)
    leak(name)


workers = [greenlet(lambda n=n: work(f"greenlet {n}", 3 * n)) for n in range(5)]
while any(not worker.dead for worker in workers):
    for worker in workers:
        worker.switch()
leak("main greenlet")
print(json.dumps(seen))
