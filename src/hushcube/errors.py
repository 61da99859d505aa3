"""The errors users see. Each message is one line that names the cause and the remedy."""


class HushcubeError(Exception):
    """Base of every error that the user, not the program, can put right."""


class InputError(HushcubeError, ValueError):
    """A file or an array cannot be used as given."""


class OptionError(HushcubeError, ValueError):
    """A method, an option or its value is unknown or out of range."""


class OutputError(HushcubeError, OSError):
    """The result cannot be written where it was asked for."""


class MissingExtraError(HushcubeError, ImportError):
    """The feature needs an optional part of the package."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)
        self.feature, self.extra = feature, extra

    def __str__(self) -> str:
        # pip adds the extra to the copy that is installed, wherever that came from.
        remedy = f'run pip install "hushcube[{self.extra}]"'
        return f"{self.feature} needs the extra '{self.extra}': {remedy}"
