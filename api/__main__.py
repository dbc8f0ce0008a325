"""`python -m fedslice` is the `fedslice` command."""

from fedslice.scripts.cli.app import main

if __name__ == "__main__":
    main()
