import json
import os
import subprocess
import sys
import time

import psutil
import pytest
from kfp.local import subprocess_task_handler

from oncolatent import watchdog
from oncolatent.pipelines.local.fork_server import DEFERRED_MODULES, STARTUP_MODULES
from oncolatent.pipelines.local.task_handler import replace_task_handler, start_fork_server


def build_step_command(statements, output_directory):
    """Return the compiled command line of a component whose body is `statements`."""
    source = f"import logging, os, sys, time\nlogger = logging.getLogger('oncolatent')\ndef step():\n    {statements}\n"
    executor_input = json.dumps({"outputs": {"outputFile": str(output_directory / "output.json")}})
    return ["sh", "-ec", "", source, "--executor_input", executor_input, "--function_to_execute", "step"]


@pytest.fixture
def log_file(tmp_path):
    with (tmp_path / "pipeline.log").open("a+") as file:
        yield file


def test_steps_share_no_state_and_a_killed_step_only_fails(tmp_path, log_file):
    messages = []
    log_variables = "logger.info('%s %s', os.environ.get('SET_BY_STEP'), os.environ.get('SET_BY_TASK'))"
    set_variable = "os.environ['SET_BY_STEP'] = 'step'"
    kill_process = "print('partial line', end='', flush=True); os.kill(os.getpid(), 9)"
    with start_fork_server(os.environ, tmp_path, log_file, messages.append) as run_step:
        assert run_step(build_step_command(f"{set_variable}; {log_variables}", tmp_path), {"SET_BY_TASK": "task"})
        assert not run_step(build_step_command(kill_process, tmp_path), {})
        assert not run_step(build_step_command("sys.exit('invalid input')", tmp_path), {})
        assert run_step(build_step_command(f"print('plain output'); {log_variables}", tmp_path), {})
    assert messages == ["step task", "None None"]
    log_file.seek(0)
    log_text = log_file.read()
    assert all(text in log_text for text in ("step task", "partial line", "invalid input", "plain output"))


def test_step_fails_without_blocking_if_the_server_has_exited(tmp_path, log_file):
    with start_fork_server(os.environ, tmp_path, log_file, print) as run_step:
        assert not run_step(build_step_command("os.kill(os.getppid(), 9)", tmp_path), {})
        assert not run_step(build_step_command("pass", tmp_path), {})


def test_step_is_terminated_when_the_runner_is_killed(tmp_path):
    command = build_step_command("logger.info('%d', os.getpid()); time.sleep(60)", tmp_path)
    script = (
        "import os, sys; from oncolatent.pipelines.local.task_handler import start_fork_server\n"
        f"with start_fork_server(os.environ, '.', sys.stderr, print) as run_step: run_step({command!r}, {{}})"
    )
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE, cwd=tmp_path) as runner:
        step = psutil.Process(int(runner.stdout.readline()))
        runner.kill()
    deadline = time.monotonic() + 20
    while watchdog._is_alive(step):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_preloaded_modules_exist_and_do_not_import_torch():
    modules = ", ".join(STARTUP_MODULES + DEFERRED_MODULES)
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"], check=True)


def test_kfp_task_handler_is_restored_after_an_error():
    original_handler = subprocess_task_handler.SubprocessTaskHandler
    with pytest.raises(KeyboardInterrupt), replace_task_handler(lambda *_: True):
        assert subprocess_task_handler.SubprocessTaskHandler is not original_handler
        raise KeyboardInterrupt
    assert subprocess_task_handler.SubprocessTaskHandler is original_handler
