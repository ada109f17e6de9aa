"""The check, before every command, that `--out` does not replace a file that another parameter refers to."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from oncolatent.errors import InputError


class InputProtectingCommand(TyperCommand):
    """A command whose inputs are MODEL and its other `Path` parameters, and whose output is `--out`."""

    def invoke(self, ctx: Any) -> Any:
        values = {parameter: ctx.params.get(parameter.name) for parameter in self.params}
        output_path = next((value for parameter, value in values.items() if "--out" in parameter.opts), None)
        if output_path is not None and Path(output_path).exists():
            for parameter, value in values.items():
                # A workspace is no input as a whole: it can be the directory that the user works in.
                if not {"--out", "--workspace"} & set(parameter.opts):
                    for item in value if isinstance(value, list | tuple) else [value]:
                        _check_input_is_kept(_iter_input_files(item, parameter.metavar), Path(output_path))
        return super().invoke(ctx)


def protect_inputs(app: typer.Typer) -> None:
    """Make every command of `app` and of its groups an InputProtectingCommand."""
    for command in app.registered_commands:
        command.cls = InputProtectingCommand
    for group in app.registered_groups:
        assert group.typer_instance
        protect_inputs(group.typer_instance)


def _iter_input_files(value: object, metavar: str | None) -> Iterator[Path]:
    """Yield the files that a command can read because one of its parameters has `value`."""
    if metavar == "MODEL" and isinstance(value, str):
        from oncolatent.models.serialization import METADATA_FILE_NAME, WEIGHTS_FILE_NAME

        yield from (Path(value, name).expanduser() for name in (METADATA_FILE_NAME, WEIGHTS_FILE_NAME))
    elif isinstance(value, Path):
        from oncolatent.data.io import per_sample_files, tenx

        path = value.expanduser()
        yield from per_sample_files.list_files(path) if path.is_dir() else [path]
        if path.is_file() and tenx.is_matrix_market(path):
            yield from tenx.find_sidecar_files(path)


def _check_input_is_kept(input_files: Iterator[Path], output_path: Path) -> None:
    for input_file in filter(Path.exists, input_files):
        # A symbolic link is lost with the directory that contains it, and its target with the target's directory.
        directory = input_file.parent.resolve()
        # Compared by inode, which also covers hard links and case-insensitive file systems.
        if any(map(output_path.samefile, (input_file, directory, *directory.parents, *input_file.resolve().parents))):
            raise InputError(
                f"The input {input_file} would be overwritten by --out {str(output_path)!r}. "
                "Specify a path outside the command's input files and directories."
            )
