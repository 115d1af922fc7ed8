"""Leaves a block of shared memory behind in each epoch, as a pipeline that forgets to unlink does."""

from multiprocessing import shared_memory

blocks = []
try:
    for epoch in range(1, 9):
        print(f"Epoch {epoch}/8", flush=True)
        blocks.append(shared_memory.SharedMemory(create=True, size=4 << 20))  # leak
        blocks[-1].buf[::4096] = bytes(1024)
        blocks[-1].close()
finally:
    for block in blocks:
        block.unlink()
