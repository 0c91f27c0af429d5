"""The one error that users are meant to read."""


class ShardsmithError(ValueError):
    """Bad input or damaged data. The message names the file, the field and the remedy."""
