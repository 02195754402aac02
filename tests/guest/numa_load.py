"""Keeps touching its memory, and hops to the other CPU now and then, as a busy machine's scheduler would move it."""

import contextlib
import itertools
import mmap
import os
import sys
import threading
import time

memory = mmap.mmap(-1, 2**25, flags=mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_HUGEPAGE if sys.argv[1] == "huge" else mmap.MADV_NOHUGEPAGE)
memory[::4096] = bytes(len(memory) // 4096)
print("ready", flush=True)


def work():
    """Only this thread is held to a CPU, so the process as a whole may still use both."""
    for cpu in itertools.cycle((0, 1)):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, {cpu})
        until = time.monotonic() + 1
        while time.monotonic() < until:
            memory[::4096]


threading.Thread(target=work).start()
