"""A module for each subcommand, which is imported only when that one is run.

Each has `add_arguments(parser)`, and `run(connection, options)`, which returns the exit status.
"""

FOUND_SOMETHING, FAILED, INTERRUPTED = 1, 2, 130
