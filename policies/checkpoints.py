"""Finding stored policies, and the checkpoints of a run or a Tune trial."""

import re
from pathlib import Path

from fedslice.common.errors import UserError
from fedslice.common.folders import Contents, FolderFormat

POLICY_FILE, RUN_FILE, CURVE_FILE = "policy.json", "run.json", "curve.csv"
WEIGHTS_FILE = "policy.safetensors"


def _name_owners_services(stored: Contents) -> Contents:
    """Migrate from format 1, in which devices took the service types in turn."""
    card = stored.description
    services = [owner % len(card["services"]) for owner in range(card["shape"]["owners"])]
    return Contents(card | {"owner_services": services}, stored.files)


#: An export, or a checkpoint, which has RLlib's files as well.
POLICY_FORMAT = FolderFormat("policy", POLICY_FILE, migrations=(_name_owners_services,))
RUN_FORMAT = FolderFormat("run", RUN_FILE, usual_files=(CURVE_FILE,))

CHECKPOINT_PREFIX = "checkpoint_"


def list_checkpoints(folder: Path) -> list[Path]:
    """Return the checkpoints of a run or a Tune trial, oldest first, without a user's copies."""
    if own := RUN_FORMAT.own_files(folder):
        names = {name.partition("/")[0] for name in own if name.startswith(CHECKPOINT_PREFIX)}
        return [folder / name for name in sorted(names) if (folder / name).is_dir()]
    numbered = {
        int(number[1]): path
        for path in folder.glob(f"{CHECKPOINT_PREFIX}*")
        if (number := re.fullmatch(rf"{CHECKPOINT_PREFIX}(\d+)", path.name)) and _is_policy(path)
    }
    return [numbered[number] for number in sorted(numbered)]


def find_policy_folder(path: Path) -> Path:
    """Return a checkpoint or an export itself, or the newest checkpoint of a run or a trial."""
    if _is_policy(path) and not RUN_FORMAT.own_files(path):
        return path
    if checkpoints := list_checkpoints(path):
        return checkpoints[-1]
    raise UserError(
        f"{path} holds no fedslice policy: expected a run, a Tune trial, a checkpoint or an export"
    )


def is_stock_checkpoint(folder: Path) -> bool:
    """Tell a checkpoint of another RLlib algorithm from one of ours, even a damaged one."""
    is_ours = _is_policy(folder) or (folder / WEIGHTS_FILE).exists()
    return not is_ours and (folder / "rllib_checkpoint.json").is_file()


def _is_policy(folder: Path) -> bool:
    return (folder / POLICY_FILE).exists() or bool(POLICY_FORMAT.own_files(folder))


def verify_checkpoint(folder: Path) -> None:
    """Refuse a damaged checkpoint. RLlib would pass over a missing part or a changed byte."""
    POLICY_FORMAT.finish_writing(folder)
    try:
        POLICY_FORMAT.read(folder, only=())  # refuses a newer format, and a folder with no list
        POLICY_FORMAT.verify(folder)
    except UserError as error:
        earlier = [path for path in list_checkpoints(folder.parent) if path.name < folder.name]
        advice = f". Move it away to go on from {earlier[-1].name}" if earlier else ""
        raise UserError(f"{error}{advice}") from error
