"""The list of subcommands."""

from typing import Annotated

import typer

from hushcube._version import __version__
from hushcube.cli.ablate import ablate
from hushcube.cli.check import check
from hushcube.cli.compare import compare
from hushcube.cli.console import show_log
from hushcube.cli.demo import demo
from hushcube.cli.denoise import denoise
from hushcube.cli.help import PlainCommand, PlainGroup
from hushcube.cli.info import info
from hushcube.cli.methods import methods
from hushcube.cli.score import score
from hushcube.cli.simulate import simulate
from hushcube.cli.train import train

app = typer.Typer(
    cls=PlainGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for command in (denoise, demo, info, check, methods, simulate, score, compare, train, ablate):
    app.command(cls=PlainCommand)(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"hushcube {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Remove noise from hyperspectral images."""
    show_log()
