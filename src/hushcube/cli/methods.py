"""``hushcube methods``."""

import inspect
import textwrap

import typer


def methods() -> None:
    """List the methods, each with its options."""
    from hushcube.methods.listing import list_methods
    from hushcube.options import spell

    for method in list_methods():
        typer.echo(_entry(method.name, method.summary, 0, 10))
        for option in method.options.values():
            unset = option.default is None or option.default is inspect.Parameter.empty
            name = option.name if unset else f"{option.name}={spell(option.default)}"
            typer.echo(_entry(name, option.help, 10, 20))
    typer.echo("\nGive an option with --set, like: --method pca-cp --set ranks=240,22")


def _entry(name: str, text: str, indent: int, width: int) -> str:
    first = f"{' ' * indent}{name:<{width - 1}} "
    return textwrap.fill(
        text or "-", 100, initial_indent=first, subsequent_indent=" " * (indent + width)
    )
