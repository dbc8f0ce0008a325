"""`fedslice bench`: fedslice and its peers, timed side by side."""
