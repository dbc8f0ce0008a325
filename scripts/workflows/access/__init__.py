"""The public functions of access control, one for each `fedslice access` command."""
