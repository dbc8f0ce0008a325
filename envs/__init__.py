"""The sliced radio network: scenarios, the batched simulator and its PettingZoo view."""
