"""Finding out what the folders given to `fedslice serve` hold."""

from collections.abc import Sequence
from pathlib import Path

from fedslice.common.errors import UserError
from fedslice.explain.console.latency_pages import latency_source
from fedslice.explain.console.pages import ResultFolder
from fedslice.explain.latency.explainer import Explainer

MARKERS = ("model.json", "run.json", "comparison.json")


def open_folders(folders: Sequence[Path]) -> tuple[list[ResultFolder], dict[str, Explainer]]:
    """A source for each folder of results, and the latency models among them by name."""
    found = list(dict.fromkeys(each.resolve() for folder in folders for each in _results(folder)))
    names = [folder.name for folder in found]
    sources, explainers = [], {}
    for folder in found:
        name = folder.name if names.count(folder.name) == 1 else str(folder)
        # Each kind is imported only if it is there: the simulator takes a second to load.
        if (folder / "run.json").exists():
            from fedslice.explain.console.run_pages import run_source

            sources.append(run_source(name, folder))
        elif (folder / "comparison.json").exists():
            from fedslice.explain.console.comparison_pages import comparison_source

            sources.append(comparison_source(name, folder))
        else:
            explainers[name] = Explainer.load(folder)
            sources.append(latency_source(name, explainers[name]))
    return sources, explainers


def _results(folder: Path) -> list[Path]:
    """The folder itself if it holds results, or else those of its own folders that do."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    for candidates in ([folder], sorted(folder.glob("[!.]*/"))):
        if found := [each for each in candidates if any((each / m).exists() for m in MARKERS)]:
            return found
    raise UserError(f"{folder} holds no latency model, access-control run or comparison")
