"""From users' files and frames to a slice's rows."""
