"""`python -m orxtra`, for an environment whose programs are not on the PATH."""

from orxtra.cli.main import main

main()
