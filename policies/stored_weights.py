"""What every trained policy is on disk: a card in JSON, and weights in safetensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import safetensors.torch
import torch
from pydantic import BaseModel
from safetensors import SafetensorError

from fedslice.common.errors import UserError
from fedslice.common.folders import Contents
from fedslice.policies.checkpoints import POLICY_FORMAT, WEIGHTS_FILE

_Card = TypeVar("_Card", bound=BaseModel)


@dataclass(frozen=True)
class StoredWeights(Generic[_Card]):
    card: _Card
    weights: dict[str, torch.Tensor]

    @contextmanager
    def writing(self, folder: Path) -> Iterator[Path]:
        """Store the policy, with the files that the block adds to the draft that it is given."""
        with POLICY_FORMAT.writing(folder, self.card.model_dump(mode="json")) as draft:
            (draft / WEIGHTS_FILE).write_bytes(safetensors.torch.save(self.weights))
            yield draft


@contextmanager
def reading_policy(
    folder: Path, *other_files: str
) -> Iterator[tuple[Contents, dict[str, torch.Tensor]]]:
    """Yield a policy's contents and weights. What the block cannot parse counts as damage."""
    stored = POLICY_FORMAT.read(folder, only=(WEIGHTS_FILE, *other_files))
    try:
        yield stored, safetensors.torch.load(stored.files[WEIGHTS_FILE])
    except UserError:
        raise
    except (KeyError, ValueError, SafetensorError) as error:
        raise UserError(f"{folder} is damaged: {error}") from error
