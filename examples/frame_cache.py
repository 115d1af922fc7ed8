"""A video reader whose cache ignores its off switch, so the job dies inside its first epoch.

`Video` looks at `cache` when it reads the cache, and forgets to when it fills it. With --fixed it
looks both times. No epoch ends, so leakscan judges windows of time.
"""

import os
import resource
import signal
import sys
import time
from typing import Dict

FRAMES, FRAME_BYTES, DECODE_SECONDS = 400, 640 * 360 * 3, 0.01
MEMORY_LIMIT_KIB = 200 * 1024
FIXED = "--fixed" in sys.argv


class Video:
    def __init__(self, cache: bool) -> None:
        self.cache = cache
        self.decoded: Dict[int, bytes] = {}

    def frame(self, index: int) -> bytes:
        if self.cache and index in self.decoded:
            return self.decoded[index]
        time.sleep(DECODE_SECONDS)
        pixels = bytes([1 + index % 255]) * FRAME_BYTES  # grows
        if self.cache or not FIXED:
            self.decoded[index] = pixels
        return pixels


def enforce_limit(start_kib: int) -> None:
    """Does what a cluster's scheduler would, without using up this machine's memory."""
    if resident_kib() - start_kib > MEMORY_LIMIT_KIB:
        os.kill(os.getpid(), signal.SIGKILL)


def resident_kib() -> int:
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize() // 1024


def main() -> None:
    video = Video(cache=False)
    start_kib = resident_kib()
    brightness = 0
    print("Epoch 1/1", flush=True)
    for index in range(FRAMES):
        brightness += video.frame(index)[0]
        enforce_limit(start_kib)
    print(f"mean brightness {brightness / FRAMES:.0f}")


if __name__ == "__main__":
    main()
