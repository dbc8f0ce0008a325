"""The model folder: the shared part, a file for each slice, and what `explain` attaches."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy

from fedslice.common.errors import UserError
from fedslice.common.folders import FolderFormat, claim_folder
from fedslice.federation.latency.model import archive
from fedslice.federation.latency.model.format_1 import to_format_2

if TYPE_CHECKING:
    from fedslice.federation.latency.model.latency_model import LatencyModel

WEIGHTS_FILE, SLICES_FOLDER = "weights.safetensors", "slices"
CHECKPOINT_FILE = "checkpoint.safetensors"  # which training keeps beside the model
MODEL_FORMAT = FolderFormat(
    "latency-model", "model.json", (WEIGHTS_FILE, "summaries.json"), migrations=[to_format_2]
)


def save(model: "LatencyModel", folder: Path, *, force: bool) -> None:
    with claim_folder(folder, MODEL_FORMAT, resume=False, force=force):
        is_shared_copy = model.default_slice is not None or not model.slices
        if is_shared_copy and (folder / CHECKPOINT_FILE).exists():
            raise UserError(
                f"{folder} holds a training's checkpoint, which describes every slice; "
                "write the shared copy to another folder"
            )
        write(model, folder)


def write(model: object, folder: Path) -> None:
    """Store a model in a folder that the caller has claimed."""
    described, arrays = archive.split_arrays(archive.to_plain(model))
    del described["effort"]  # so that equal runs write equal folders
    files = {WEIGHTS_FILE: safetensors.numpy.save(arrays), **described.pop("attachments")}
    # Numbered, since a slice's name is the user's text and need not be fit for a file.
    for number, part in enumerate(described.pop("slices").values(), start=1):
        files[f"{SLICES_FOLDER}/{number:03d}.json"] = json.dumps(part, allow_nan=False).encode()
    MODEL_FORMAT.write(folder, files, {"model": described})


def load(kind: type[archive.T], folder: Path) -> archive.T:
    contents = MODEL_FORMAT.read(folder)
    files = dict(contents.files)
    try:
        arrays = safetensors.numpy.load(files.pop(WEIGHTS_FILE))
        shared = archive.join_arrays(contents.description["model"], arrays)
        names = sorted(name for name in files if name.startswith(f"{SLICES_FOLDER}/"))
        parts = [json.loads(files.pop(name)) for name in names]
        slices = {part["trust"]["name"]: part for part in parts}
        return archive.from_plain(kind, shared | {"slices": slices, "attachments": files})
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder} is damaged: {error!r}") from error
