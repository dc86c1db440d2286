"""How much memory this process uses."""

import os
import sys
from pathlib import Path


def used_mb() -> float:
    """Resident memory now, or its peak on systems that tell no more."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    except OSError:
        if sys.platform == "win32":
            return 0
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def is_over(limit_mb: int | None) -> bool:
    return limit_mb is not None and used_mb() >= limit_mb
