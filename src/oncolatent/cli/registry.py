"""The commands `promote`, `rollback` and `restore`, which operate on the model registry."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from oncolatent.cli import options

if TYPE_CHECKING:
    from oncolatent.lifecycle.promotion.manual import AliasChange

Family = Annotated[
    str, Option("--family", help="The model family, which has its own champions: NAME-ufdn, NAME-vae, NAME-vae-bulk.")
]
FamilyFilter = Annotated[
    str | None, Option("--family", help="Consider only this model family.", show_default="all families")
]


def promote_models(
    model_uri: Annotated[
        str | None, Argument(metavar="[models:/NAME/VERSION]", help="By default, the versions that the gate last held.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Promote even if the version has not passed the gate.")] = False,
    family: FamilyFilter = None,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Promote a held model version to champion."""
    from oncolatent.lifecycle.promotion import manual
    from oncolatent.lifecycle.workspace import Workspace

    _print_alias_changes(manual.promote_models(Workspace.from_path(workspace_directory), model_uri, force, family))


def roll_back_champions(
    model_name: Annotated[
        str | None,
        Argument(metavar="[NAME]", help="A registered name, such as oncolatent-ufdn. By default, the last promoted."),
    ] = None,
    family: FamilyFilter = None,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Restore the previous champions."""
    from oncolatent.lifecycle.promotion import manual
    from oncolatent.lifecycle.workspace import Workspace

    _print_alias_changes(manual.roll_back_champions(Workspace.from_path(workspace_directory), model_name, family))


def restore_model(
    model_uri: Annotated[str, Argument(metavar="MODEL", help="models:/NAME/VERSION or models:/NAME@champion.")],
    output_directory: Annotated[Path, Option("--out", help="A new or empty directory.")],
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Restore the exact data, code and settings that a registered model was trained with."""
    from oncolatent.lifecycle import restore
    from oncolatent.lifecycle.workspace import Workspace

    model_version = restore.restore_model(model_uri, Workspace.from_path(workspace_directory), output_directory)
    typer.echo(
        f"Restored {model_version} to {output_directory}: "
        "the model in model/, its release in data/, its code in code/ and its settings in run.json."
    )


def prune_workspace(
    delete: Annotated[bool, Option("--delete", help="Delete the files. Without it, they are only listed.")] = False,
    keep_count: Annotated[
        int, Option("--keep", min=0, help="The number of latest runs of each family that keep all of their files.")
    ] = 3,
    unpromoted: Annotated[
        bool,
        Option("--unpromoted", help="Also delete earlier versions that neither a rollback nor `promote` would select."),
    ] = False,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Free a workspace's disk space, keeping what the champions, rollbacks and restores need."""
    from rich.filesize import decimal as format_size

    from oncolatent.lifecycle import pruning
    from oncolatent.lifecycle.workspace import Workspace

    workspace = Workspace.from_path(workspace_directory)
    removals = pruning.prune_workspace(workspace, keep_count, unpromoted, dry_run=not delete)
    for removal in removals:
        typer.echo(f"{format_size(removal.byte_count):>10}  {removal.description}")
    total_size = format_size(sum(removal.byte_count for removal in removals))
    if not removals:
        typer.echo("Nothing to prune.")
    else:
        typer.echo(f"Freed {total_size}." if delete else f"This was a dry run. Add --delete to free {total_size}.")


def _print_alias_changes(changes: list[AliasChange]) -> None:
    for change in changes:
        replacement = f", replacing version {change.old.version}" if change.old else ""
        typer.echo(f"{change.new.name} version {change.new.version} is champion{replacement}.")
