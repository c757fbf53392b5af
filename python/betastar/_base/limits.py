"""The processors and memory that this process may use."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
lazy import resource  # which Windows lacks

from .affinity import allowed_cores

_ROOT = Path("/")
_ADDRESS_SPACE_PER_THREAD = 2**27  # a stack and the allocator's arena


def memory_room() -> tuple[float, str]:
    """How many more bytes this process can get at most, and what sets that."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    held = _in_use("RssAnon")
    return min(
        (installed - held, "this machine's memory"),
        (_container_memory() - held, "this container's memory limit"),
        (_room_under_ulimit(), "this process's memory limit"),
    )


def startable_threads(wanted: int) -> int:
    """As many of the threads as a limit on address space has room for: OpenMP ends the process if one cannot start."""
    if wanted == 1:
        return 1
    return int(min(wanted, 1 + max(_room_under_ulimit(), 0) / _ADDRESS_SPACE_PER_THREAD))


def usable_cpus() -> float:
    """What affinity and a Linux container's quota, rounded up, allow; OpenMP does not read the quota."""
    return min(len(allowed_cores()) or math.inf, _container_cpus())


@functools.cache
def _container_cpus() -> float:
    quotas = [*_settings("", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((math.ceil(quota / period) for quota, period in quotas), default=math.inf)


@functools.cache
def _container_memory() -> float:
    limits = [*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    return min((limit for (limit,) in limits), default=math.inf)


def _settings(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group from this process's up that sets a limit with them.

    Version 2 of control groups has one tree, whose `controller` is "".
    """
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, own = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        group = Path(own.lstrip("/"))
        for folder in (group, *group.parents):
            fields = " ".join(_read(_ROOT / "sys/fs/cgroup" / controller / folder / name) for name in names).split()
            if fields and all(field.isdigit() for field in fields):
                yield [int(field) for field in fields]


def _room_under_ulimit() -> float:
    room = math.inf
    if sys.platform != "win32":
        for kind, usage in (resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData"):
            limit = resource.getrlimit(kind)[0]
            if limit != resource.RLIM_INFINITY:
                room = min(room, limit - _in_use(usage))
    return room


def _in_use(kind: str) -> int:
    """Bytes, or 0 where the system does not tell."""
    fields = _read(_ROOT / "proc/self/status").partition(f"\n{kind}:")[2].split()
    return 1024 * int(fields[0]) if fields else 0


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
