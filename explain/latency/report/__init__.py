"""The offline report, and the sections and figures that it shares with the console."""
