"""Masked PPO with one policy for all devices: the usual baseline of multi-agent learning."""
