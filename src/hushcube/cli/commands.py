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
from hushcube.cli.info import info
from hushcube.cli.methods import methods
from hushcube.cli.score import score
from hushcube.cli.simulate import simulate
from hushcube.cli.train import train

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(denoise)
app.command()(demo)
app.command()(info)
app.command()(check)
app.command()(methods)
app.command()(simulate)
app.command()(score)
app.command()(compare)
app.command()(train)
app.command()(ablate)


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
