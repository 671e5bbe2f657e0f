"""A module for each subcommand, which is imported only when that one is run.

Each has `add_arguments(parser)`, and `run(connection, options)`, which returns the exit status.
"""

FOUND_SOMETHING, FAILED = 1, 2
SIGNALLED = 128  # plus the signal's number
