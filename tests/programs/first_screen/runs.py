"""Usage: runs.py KIND. A job of each kind that the first screen must describe."""

import os
import signal
import sys
import time

import leakscan

MIB = 1 << 20
kept, small = [], []


def keep(size):
    kept.append(b"x" * size)  # leak


def late():
    for epoch in range(1, 41):
        leakscan.epoch()
        keep(MIB if epoch >= 25 else 0)


def one_off():
    for epoch in range(1, 21):
        leakscan.epoch()
        keep(MIB)
        if epoch == 10:
            small.append(b"x" * (30 * MIB))


def filled():
    for epoch in range(1, 21):
        leakscan.epoch()
        if epoch == 10:
            small.append(b"x" * (30 * MIB))


def peaks():
    for epoch in range(1, 13):
        leakscan.epoch()
        len(b"x" * (epoch * 4 * MIB))


def rare():
    for epoch in range(1, 251):
        leakscan.epoch()
        if epoch % 50 == 10:
            keep(8 * MIB)


def in_place():
    grown = bytearray()
    for _ in range(12):
        leakscan.epoch()
        grown += b"x" * MIB


def with_minor():
    for _ in range(12):
        leakscan.epoch()
        keep(MIB)
        small.append(bytearray(3000))  # minor
        small.append(bytearray(2000))
        small.append(bytearray(1000))


def counted(unit):
    for _ in range(300):
        leakscan.step(unit)
        keep(64 << 10)
        time.sleep(0.004)


def epochs_and_steps():
    for _ in range(10):
        leakscan.epoch()
        for _ in range(8):
            leakscan.step()
            keep(MIB // 4)
            time.sleep(0.01)


def many_stacks(depth=10):
    if depth == 0:
        return kept.append(bytearray(1000))
    many_stacks(depth - 1)
    many_stacks(depth - 1)


def killed():
    for _ in range(160):
        keep(MIB // 4)
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGKILL)


globals()[sys.argv[1]](*sys.argv[2:])
