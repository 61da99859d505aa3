"""A method's options are the keyword-only parameters of its ``plan``."""

from collections.abc import Mapping
from typing import Any

from hushcube.methods.table import Method
from hushcube.options import Option, options_in, read_options


def options_of(method: Method) -> dict[str, Option]:
    return options_in(method.plan)


def check_options(method: Method, given: Mapping[str, Any]) -> dict[str, Any]:
    return read_options(method.name, options_of(method), given)
