"""Learning together without sharing data, for access control and for latency prediction."""
