"""The one exception that edgesnn raises on purpose."""

from collections.abc import Collection


class EdgeSNNError(ValueError):
    """Input that edgesnn cannot use. The message names the cause and, where it can, the fix."""


def check_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise EdgeSNNError(f"`{option}` must be one of {', '.join(choices)}, not {value!r}.")
