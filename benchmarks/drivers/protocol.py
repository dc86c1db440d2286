"""What every Python driver has in common with `php_peer.php`: a command, some numbers, and one line of JSON."""

import gc
import json
import os
import resource
import sys
import time
from pathlib import Path

URL = os.environ.get("BENCH_URL", "")


def serve(commands):
    """Run the command named on the command line. Its time leaves out imports and connecting."""
    name, *numbers = sys.argv[1:]
    gc.collect()  # Otherwise the first full collection after the imports falls inside some rounds, and outside others.
    if start := os.environ.get("BENCH_START"):
        time.sleep(max(0, float(start) - time.time()))
    cpu, started = time.process_time(), time.time()
    result = commands[name](*map(int, numbers))
    measured = {"seconds": time.time() - started, "started": started, "cpu_seconds": time.process_time() - cpu}
    print(json.dumps(measured | {"max_rss_kb": _peak_kb()} | result), flush=True)


def sleep(ms):
    """Returns the seconds that it really took, which are not the engine's."""
    began = time.perf_counter()
    time.sleep(ms / 1000)
    return time.perf_counter() - began


def _peak_kb():
    # On Linux, getrusage would also count the parent's memory from before the exec.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
