"""Finding the files that a model names by `package://` and `file://`, as ROS lays packages out."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

# MuJoCo's parser of MJCF leaves one slash of the two.
_PACKAGE = "package:/"
_FILE = "file:/"
_LAYOUTS = ("{}", "share/{}", "src/{}", "install/share/{}", "install/{}/share/{}")  # of a package, within a folder
_IGNORED = ("CATKIN_IGNORE", "COLCON_IGNORE", "AMENT_IGNORE")
_DEEPEST = 4  # folders from a workspace's `src` down to a package; the limit also ends loops of links


def is_address(name: str) -> bool:
    return name.startswith((_PACKAGE, _FILE))


class Packages:
    """Those that one model file can see."""

    def __init__(self, model: Path, given: Path | None) -> None:
        self._model = Path(os.path.abspath(model))
        self._given = given
        # Both, since `colcon build --symlink-install` leaves links to the sources.
        self._ancestors = list(dict.fromkeys([*self._model.parents, *self._model.resolve().parents]))
        self._name_of = cache(_name_of)
        self._within = cache(lambda folder, depth: list(_packages_within(folder, depth)))

    def locate(self, address: str) -> Path:
        if address.startswith(_FILE):
            path = address.removeprefix(_FILE).lstrip("/").removeprefix("localhost/")
            # Exporters also write relative paths this way.
            if found := _file_in(Path(self._model.anchor), path) or _file_in(self._model.parent, path):
                return found
            raise ValueError(f"there is no file {address!r}")
        package, _, path = address.removeprefix(_PACKAGE).lstrip("/").partition("/")
        path = path.lstrip("/")
        if not package or not path:
            raise ValueError(f"{address!r} is not of the form package://NAME/PATH")
        if self._given and not self._given.is_dir():
            raise NotADirectoryError(f"package_dir must be a folder, and {self._given} is not one")
        lacking = []
        for folder in filter(os.path.isdir, self._candidates(package)):
            if found := _file_in(folder, path):
                return found
            lacking.append(str(folder))
        # The given folder may be the package itself, under another name and with no manifest.
        if self._given and self._name_of(self._given) is None and (found := _file_in(self._given, path)):
            return found
        raise ValueError(f"cannot find {address!r}: {self._failure(package, path, lacking)}")

    def _candidates(self, package: str) -> Iterator[Path]:
        """The folders that may be the package, in order of preference."""
        if self._given:
            yield from self._around(self._given, package)
            yield from self._named(self._given, package, _DEEPEST)
        for folder in self._ancestors:
            yield from self._around(folder, package)
            if folder.name == "src":
                yield from self._named(folder, package, _DEEPEST)
            elif self._name_of(folder) is not None:
                yield from self._named(folder.parent, package, 1)
        for folder in _listed("ROS_PACKAGE_PATH"):
            yield from self._around(folder, package)
            yield from self._named(folder, package, _DEEPEST)
        for prefix in _listed("AMENT_PREFIX_PATH"):
            yield prefix / "share" / package

    def _around(self, folder: Path, package: str) -> Iterator[Path]:
        if package in (folder.name, self._name_of(folder)):
            yield folder
        for layout in _LAYOUTS:
            yield folder / layout.format(package, package)

    def _named(self, folder: Path, package: str, depth: int) -> Iterator[Path]:
        return (each for each in self._within(folder, depth) if self._name_of(each) == package)

    def _failure(self, package: str, path: str, lacking: list[str]) -> str:
        way_out = "Give the folder that holds it as package_dir (--package-dir), or add that to ROS_PACKAGE_PATH."
        if lacking:
            return f"the package {package!r} in {' and '.join(dict.fromkeys(lacking))} has no file {path!r}. {way_out}"
        places = [str(self._given)] if self._given else []
        places.append(f"the folders and workspaces from {self._model.parent} up")
        places += [
            f"{name} ({os.environ.get(name) or 'not set'})" for name in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH")
        ]
        return f"there is no package {package!r} in {', '.join(places[:-1])} or {places[-1]}. {way_out}"


def _file_in(folder: Path, path: str) -> Path | None:
    """Some exporters escape an address, and others do not."""
    return next(filter(os.path.isfile, (folder / path, folder / unquote(path))), None)


def _listed(variable: str) -> list[Path]:
    return [Path(os.path.abspath(each)) for each in os.environ.get(variable, "").split(os.pathsep) if each]


def _name_of(folder: Path) -> str | None:
    """As its manifest has it. A broken manifest names nothing, since it may be that of an unrelated package."""
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ElementTree.ParseError, ValueError, LookupError):
        return None


def _packages_within(folder: Path, depth: int) -> Iterator[Path]:
    """As ROS crawls: a package holds no others, and hidden or marked folders are passed over."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return
    if any(marker in names for marker in _IGNORED):
        return
    if "package.xml" in names:
        yield folder
    elif depth:
        for name in names:
            if not name.startswith("."):
                yield from _packages_within(folder / name, depth - 1)
