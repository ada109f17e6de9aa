import logging

from oncolatent import progress


def test_terminal_shows_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress.track_progress("Working") as report_progress:
        report_progress(1, 4)
    assert "25%" in capsys.readouterr().err


def test_progress_is_logged_without_terminal(monkeypatch, capsys, caplog):
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    with caplog.at_level(logging.INFO, "oncolatent"), progress.track_progress("Working") as report_progress:
        report_progress(1, 4)
    assert caplog.messages == ["Working: 25%"]
    assert not capsys.readouterr().err
