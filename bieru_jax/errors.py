"""The one error that is meant for users."""


class BieruError(Exception):
    """A problem that the user can mend; the message names the cause and the mend."""
