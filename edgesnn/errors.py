"""The one exception that edgesnn raises on purpose."""


class EdgeSNNError(ValueError):
    """Input that edgesnn cannot use. The message names the cause and, where it can, the fix."""
