"""The latency model of Ben Saad et al., trained by slice managers that keep their rows."""
