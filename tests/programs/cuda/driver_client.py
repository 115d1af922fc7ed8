"""Leaks 1 MiB of pinned memory an epoch through NVIDIA's bindings or through ctypes."""

import ctypes
import sys

MIB = 1 << 20


def with_bindings():
    from cuda.bindings import driver

    def checked(status, *results):
        assert status == driver.CUresult.CUDA_SUCCESS, status
        return results[0] if results else None

    checked(*driver.cuInit(0))
    checked(*driver.cuCtxSetCurrent(checked(*driver.cuDevicePrimaryCtxRetain(0))))
    while True:
        checked(*driver.cuMemHostAlloc(MIB, 0))  # bindings
        checked(*driver.cuMemFreeHost(checked(*driver.cuMemAllocHost(2 * MIB))))
        yield


def with_ctypes():
    driver, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    while True:
        assert driver.cuMemHostAlloc(ctypes.byref(block), ctypes.c_size_t(MIB), 0) == 0  # ctypes
        assert driver.cuMemAllocHost_v2(ctypes.byref(block), ctypes.c_size_t(2 * MIB)) == 0
        assert driver.cuMemFreeHost(block) == 0
        yield


steps = {"bindings": with_bindings, "ctypes": with_ctypes}[sys.argv[1]]()
for epoch in range(1, 11):
    print(f"Epoch {epoch}/10", flush=True)
    next(steps)
