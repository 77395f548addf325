"""Selects where analyses run: in local processes or on a cluster."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from scanwarden.errors import ClusterError
from scanwarden.settings import Settings
from scanwarden.workers.pool import WorkerPool, get_worker_count

if TYPE_CHECKING:
    from scanwarden.workers.cluster import ClusterPool

type Workers = WorkerPool | ClusterPool


def count_local_workers(settings: Settings) -> int:
    """Return the number of processes that `create_worker_pool` starts on this machine."""
    return 0 if settings.cluster.address else get_worker_count(settings)


def create_worker_pool(
    settings: Settings,
    shared_directory: Path | None = None,
    prepare: Callable[[], object] | None = None,
) -> Workers:
    """Return a local or cluster pool. Jobs need `shared_directory`, by default the current one."""
    timeout = settings.workers.timeout_seconds
    if settings.cluster.address is None:
        return WorkerPool(get_worker_count(settings), timeout, prepare)
    try:
        from scanwarden.workers.cluster import ClusterPool
    except ModuleNotFoundError:
        raise ClusterError("cluster.address needs Dask: pip install '.[cluster]'.") from None
    return ClusterPool(settings.cluster, timeout, shared_directory or Path.cwd())
