"""The one exception that is meant for users."""


class UserError(Exception):
    """A fault in the user's input or set-up. The message says what is wrong, in one line."""
