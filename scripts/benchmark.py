"""Time a command with all that it starts: `python scripts/benchmark.py nextcart run --input IN --output OUT`.

Prints wall time, CPU time and peak memory. Memory is the sum of each process's proportional set size, so that
shared libraries count once. It needs Linux.
"""

import contextlib
import json
import subprocess
import sys
import time

import psutil

SAMPLE_SECONDS = 1.0


def main(command: list[str]) -> int:
    started = time.monotonic()
    root = psutil.Popen(command)
    peak, cpu = 0, dict[int, float]()
    while root.poll() is None:
        memory = 0
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                memory += process.memory_full_info().pss
                cpu[process.pid] = sum(process.cpu_times()[:2])
        peak = max(peak, memory)
        with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            root.wait(SAMPLE_SECONDS)
    figures = {"seconds": time.monotonic() - started, "cpu_seconds": sum(cpu.values()), "peak_gb": peak / 1e9}
    print(json.dumps({name: round(figure, 1) for name, figure in figures.items()}))
    return int(root.returncode)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
