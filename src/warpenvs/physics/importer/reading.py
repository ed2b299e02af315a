"""Reading model files, which MuJoCo compiles."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco

from warpenvs.physics.importer.packages import Packages, is_address

_SUFFIXES = (".xml", ".urdf")  # that `MjSpec.from_file` reads as XML


@contextmanager
def caught_warnings() -> Iterator[list[str]]:
    """MuJoCo's warnings, which it would otherwise print and write to a log file in the working directory."""
    messages: list[str] = []
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(messages.append)
    try:
        yield messages
    finally:
        mujoco.set_mju_user_warning(previous)


def read_model_file(
    path: str | os.PathLike[str],
    edit: Callable[[mujoco.MjSpec], None] | None = None,
    package_dir: str | os.PathLike[str] | None = None,
) -> mujoco.MjModel:
    """Compile an MJCF or URDF file. MuJoCo's warnings become Python's, and leave no log file behind.

    `package_dir` is the first place in which the packages of `package://` paths are looked for.
    """
    given = Path(os.path.abspath(os.path.expanduser(package_dir))) if package_dir else None
    try:
        with caught_warnings() as messages:
            model = _compiled(Path(path), edit, given)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    for message in dict.fromkeys(messages):
        if "settotalmass" not in message:  # Gymnasium's own HalfCheetah has it, and users cannot act on that
            warnings.warn(f"{os.fspath(path)}: {message}", stacklevel=2)
    return model


def _compiled(path: Path, edit: Callable[[mujoco.MjSpec], None] | None, package_dir: Path | None) -> mujoco.MjModel:
    if edit is None:
        try:
            return mujoco.MjModel.from_xml_path(str(path))
        except ValueError:
            if not _may_have_addresses(path):
                raise
    spec = _parsed(path)
    if edit is not None:
        edit(spec)
    if not spec.strippath:  # which is MuJoCo's own answer to addresses
        packages = Packages(path, package_dir)
        for asset in (*spec.meshes, *spec.textures, *spec.hfields, *spec.skins):
            if is_address(asset.file):
                asset.file = str(packages.locate(asset.file))
    return spec.compile()


def _may_have_addresses(path: Path) -> bool:
    return os.path.isfile(path) and (path.suffix in _SUFFIXES or b"package://" in path.read_bytes())


def _parsed(path: Path) -> mujoco.MjSpec:
    if path.suffix in _SUFFIXES or not _may_have_addresses(path):
        return mujoco.MjSpec.from_file(str(path))
    spec = mujoco.MjSpec.from_string(path.read_text("utf-8", errors="replace"))
    spec.modelfiledir = f"{path.parent}{os.sep}"
    return spec
