"""`python -m liftcheck`."""

from liftcheck.cli import main

main()
