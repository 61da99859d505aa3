"""Help pages that say what to type, where Typer would name a Python type."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

_WORDS = {"bool": None, "int": "INTEGER", "float": "NUMBER", "str": "TEXT", "path": "PATH"}


def _in_plain_words(params: list[Any]) -> list[Any]:
    for param in params:

        def word(ctx: Any, param: Any = param) -> str | None:
            shown = param.display_type(ctx).strip("<>").removeprefix("list[").removesuffix("]")
            return _WORDS.get(shown.lower().removesuffix(" range"), shown)

        # Older releases of Typer use plain words themselves, and never call this.
        param.display_type_rich = word
    return params


class PlainCommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _in_plain_words(super().get_params(ctx))


class PlainGroup(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _in_plain_words(super().get_params(ctx))
