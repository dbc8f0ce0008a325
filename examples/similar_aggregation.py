"""Your own aggregation: each device leans on those whose weights moved as its own did.

fedslice access compare paper --devices 50 --out runs/similar \
    --methods 'fdrl,similar=fdrl+aggregation=similar_aggregation:Similar(temperature=0.2)'
"""

from dataclasses import dataclass

import numpy as np

import fedslice


@dataclass
class Similar(fedslice.Aggregation):
    temperature: float = 0.5

    def combine(self, updates):
        steps = updates.weights - updates.previous
        directions = steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-12)
        trust = np.exp((directions @ directions.T - 1) / self.temperature) * updates.data_counts
        return trust / trust.sum(axis=1, keepdims=True) @ updates.weights  # a model for each
