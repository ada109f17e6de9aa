"""Wall time and peak memory of a job, a command or the pipeline, each in a separate process."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

ONCOLATENT = [sys.executable, "-m", "oncolatent"]


def get_peak_bytes(process):
    """Return the peak resident set size of `process`; on macOS, the current one."""
    status = Path(f"/proc/{process.pid}/status")
    match = status.exists() and re.search(r"VmHWM:\s*(\d+)", status.read_text())
    return int(match[1]) * 1024 if match else process.memory_info().rss


def _run_process(command_line, on_line=lambda process, text: None):
    """Run a command. Return its last line of JSON, and its wall time with the peak memory of its largest process."""
    start, last_json_line = time.perf_counter(), ""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*map(str, command_line)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process,
    ):
        for text in process.stdout:
            log.write(text)
            on_line(process, text)
            last_json_line = text if text.startswith("{") else last_json_line
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{log.read()[-3_000:]}\nCommand failed: {' '.join(map(str, command_line))}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return last_json_line, {"seconds": time.perf_counter() - start, "bytes": peak}


def time_job(inputs, *arguments):
    output, measurement = _run_process([sys.executable, "-m", "benchmarks.suite.jobs", inputs.directory, *arguments])
    return measurement | json.loads(output)


def time_command(*arguments):
    """Time `oncolatent` from start to exit. Under 3 seconds, take the median of five runs."""
    runs = [_run_process([*ONCOLATENT, *arguments])[1]]
    runs += [_run_process([*ONCOLATENT, *arguments])[1] for _ in range(4 if runs[0]["seconds"] < 3 else 0)]
    return sorted(runs, key=lambda measurement: measurement["seconds"])[len(runs) // 2]


def time_pipeline(*arguments):
    """Return the measurements of the run and of each step. A step lasts from its first message to the next step's."""
    steps, start_times, done = {}, {}, threading.Event()

    def poll_memory(runner):
        while not done.wait(0.1):
            with suppress(psutil.Error, OSError):
                # Excludes the runner's direct child, which is the fork server.
                current = steps[next(reversed(steps))]
                processes = [step for child in runner.children() for step in child.children(recursive=True)]
                current["bytes"] = max(current["bytes"], sum(map(get_peak_bytes, processes)))

    def record_step_start(process, text):
        # Percentages and warnings contain a colon, and step names do not.
        if step_start := re.fullmatch(r" *\d+ s  ([A-Z][^:]+)\n", text):
            start_times[step_start[1]], steps[step_start[1]] = time.perf_counter(), {"bytes": 0}
            if len(steps) == 1:
                threading.Thread(target=poll_memory, args=[psutil.Process(process.pid)], daemon=True).start()

    total = _run_process([*ONCOLATENT, "run", *arguments], record_step_start)[1]
    done.set()
    for (name, start), end in zip(
        start_times.items(), [*[*start_times.values()][1:], time.perf_counter()], strict=True
    ):
        steps[name]["seconds"] = end - start
    return total | {"bytes": max(measurement["bytes"] for measurement in [total, *steps.values()])}, steps
