"""The threads that process requests, and the allocation of CPU cores between them and BLAS."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from threadpoolctl import ThreadpoolController

_CPU_QUOTA_PATH = Path("/sys/fs/cgroup/cpu.max")


class ThreadPools:
    def __init__(self) -> None:
        # Changed only on the event loop, so it needs no lock.
        self._job_count = 0
        self._blas_libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        # The default of BLAS already reflects OMP_NUM_THREADS and the CPU affinity of the process.
        self._blas_thread_count = max((library.num_threads for library in self._blas_libraries), default=1)
        self._core_count = min(self._blas_thread_count, _read_cpu_quota() or self._blas_thread_count)
        self._fast_pool = ThreadPoolExecutor(max(self._core_count, 2), "fast")
        self._chunk_pool = ThreadPoolExecutor(self._core_count, "chunk")
        # A separate pool, so that a few uploads cannot block every other request.
        self._slow_pool = ThreadPoolExecutor(2, "slow")

    async def run_job[Result](self, job: Callable[[], Result], is_slow: bool) -> Result:
        self._job_count += 1
        # A single job gets every core. The BLAS threads of concurrent jobs would only spin while waiting for a core.
        self._set_blas_thread_count(self._core_count if self._job_count == 1 else 1)
        pool = self._slow_pool if is_slow else self._fast_pool
        try:
            return await asyncio.get_running_loop().run_in_executor(pool, job)
        finally:
            self._job_count -= 1

    def map_chunks[Chunk, Result](
        self, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Iterator[Result]:
        """Map over the chunks of a large request, one on each core. BLAS would parallelize only the matrix products."""
        chunks = list(chunks)
        if self._job_count > 1 or len(chunks) < 2 * self._core_count:
            return map(function, chunks)
        self._set_blas_thread_count(1)
        return self._chunk_pool.map(function, chunks)

    def _set_blas_thread_count(self, thread_count: int) -> None:
        if thread_count != self._blas_thread_count:
            self._blas_thread_count = thread_count
            for library in self._blas_libraries:
                library.set_num_threads(thread_count)


def _read_cpu_quota() -> int | None:
    """Return the container's CPU limit in cores. BLAS sees the host's cores, and would spend the quota on spinning."""
    quota, period = _CPU_QUOTA_PATH.read_text().split() if _CPU_QUOTA_PATH.is_file() else ("max", "")
    return None if quota == "max" else max(int(quota) // int(period), 1)
