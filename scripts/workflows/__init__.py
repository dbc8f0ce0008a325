"""Whole jobs that join the other packages. The command line and the Python API both call them."""
