"""Reading model files, which MuJoCo compiles."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import mujoco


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
    path: str | os.PathLike[str], edit: Callable[[mujoco.MjSpec], None] | None = None
) -> mujoco.MjModel:
    """Compile an MJCF or URDF file. MuJoCo's warnings become Python's, and leave no log file behind."""
    try:
        with caught_warnings() as messages:
            if edit is None:
                model = mujoco.MjModel.from_xml_path(os.fspath(path))
            else:
                edit(spec := mujoco.MjSpec.from_file(os.fspath(path)))
                model = spec.compile()
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    for message in messages:
        if "settotalmass" not in message:  # Gymnasium's own HalfCheetah has it, and users cannot act on that
            warnings.warn(f"{os.fspath(path)}: {message}", stacklevel=2)
    return model
