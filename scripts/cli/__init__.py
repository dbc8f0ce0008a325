"""The `fedslice` command, with a file for each group of commands."""
