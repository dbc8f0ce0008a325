"""The figures of the latency report and console."""
