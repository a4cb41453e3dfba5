"""The kind of error that is the user's to fix."""


class UserError(Exception):
    """Its text names the cause. A command shows it on one line, without a traceback, and exits with status 2."""
