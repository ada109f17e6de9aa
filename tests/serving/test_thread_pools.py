import subprocess
import sys

import pytest

SCRIPT = """
import asyncio, pathlib, sys, numpy, threadpoolctl
from oncolatent.serving import thread_pools
thread_pools._CPU_QUOTA_PATH = pathlib.Path(sys.argv[1])
threadpoolctl.threadpool_limits(3, "blas")
libraries = asyncio.run(thread_pools.ThreadPools().run_job(threadpoolctl.threadpool_info, is_slow=False))
print({library["num_threads"] for library in libraries if library["user_api"] == "blas"})
"""


@pytest.mark.parametrize(("quota", "thread_count"), [("max 100000", 3), ("250000 100000", 2), ("50000 100000", 1)])
def test_single_request_uses_all_cores_of_cpu_quota(tmp_path, quota, thread_count):
    (tmp_path / "cpu.max").write_text(quota)
    # In a new process, like a worker. In this one, BLAS's threads are shared with whatever earlier tests left running.
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path / "cpu.max"], text=True)
    assert output.strip() == str({thread_count})
