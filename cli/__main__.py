"""`python -m wanledger.cli`, by which the demo runs the other commands."""

from .main import main

main()
