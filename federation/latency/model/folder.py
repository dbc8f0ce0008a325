"""The model folder: model.json, weights.safetensors and summaries.json."""

import hashlib
import json
from contextlib import ExitStack
from pathlib import Path

import safetensors.numpy

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.storage import atomic_path, check_format_version
from fedslice.federation.latency.model.archive import T, deserialise, serialise

FORMAT_VERSION = 1
MODEL_FILE, WEIGHTS_FILE, SUMMARIES_FILE = "model.json", "weights.safetensors", "summaries.json"


def write_folder(model: object, folder: Path) -> None:
    """Every file is written in full before any takes an older one's place, model.json last."""
    arrays: dict[str, FloatArray] = {}
    described = serialise(model, arrays)
    parts = {
        SUMMARIES_FILE: json.dumps(described.pop("summaries"), allow_nan=False).encode(),
        WEIGHTS_FILE: safetensors.numpy.save(arrays),
    }
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()}
    head = {"format_version": FORMAT_VERSION, "sha256": digests, "model": described}
    contents = {MODEL_FILE: json.dumps(head, indent=1, allow_nan=False).encode(), **parts}
    with ExitStack() as stack:
        for name, content in contents.items():
            stack.enter_context(atomic_path(folder / name)).write_bytes(content)


def read_folder(kind: type[T], folder: Path) -> T:
    if not (folder / MODEL_FILE).is_file():
        raise UserError(f"{folder} is not a trained latency model: it has no {MODEL_FILE}")
    try:
        head = json.loads((folder / MODEL_FILE).read_bytes())
        check_format_version(head.get("format_version"), FORMAT_VERSION, folder / MODEL_FILE)
        parts = {name: (folder / name).read_bytes() for name in (SUMMARIES_FILE, WEIGHTS_FILE)}
        for name, content in parts.items():
            if hashlib.sha256(content).hexdigest() != head["sha256"][name]:
                raise UserError(f"{folder / name} is damaged, or belongs to another model")
        described = head["model"] | {"summaries": json.loads(parts[SUMMARIES_FILE])}
        return deserialise(kind, described, safetensors.numpy.load(parts[WEIGHTS_FILE]))
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder / MODEL_FILE} is damaged: {error!r}") from error
