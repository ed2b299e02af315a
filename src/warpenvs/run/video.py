"""Writing chosen envs to a video file, side by side."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray

_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"  # per frame, so none are held back
CODECS: dict[str, dict[str, Any]] = {
    **{suffix: {"codec": "libx264", "quality": 7} for suffix in (".mp4", ".mkv", ".mov")},
    ".gif": {"codec": "gif", "pix_fmt_out": "pal8", "output_params": ["-filter_complex", _PALETTE]},
}
_MAX_FPS = 60  # players show no more, so faster tasks skip frames


def grid(frames: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """The frames in rows, as near a square as may be."""
    columns = math.ceil(math.sqrt(len(frames)))
    padded = [*frames, *[np.zeros_like(frames[0])] * (-len(frames) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])


def check_video(path: str, envs: Sequence[int], num_envs: int) -> None:
    """Raise for what would only fail once frames are written."""
    if Path(path).suffix.lower() not in CODECS:
        raise ValueError(f"the video {path!r} must end in one of {', '.join(CODECS)}")
    if Path(path).is_dir() or not Path(path).absolute().parent.is_dir():
        raise ValueError(f"the video {path!r} must be a file in a folder that exists")
    if wrong := [env for env in envs if not 0 <= env < num_envs]:
        raise ValueError(f"the video's envs must be from 0 to {num_envs - 1}, got {wrong[0]}")


class Video:
    """Plays in real time. The file appears whole when it is finished, and until then an old one is left alone."""

    def __init__(self, path: str, envs: Sequence[int], fps: int) -> None:
        # Absolute, so that ffmpeg cannot take the name for an option or a URL.
        self._path, self._envs = Path(path).absolute(), envs
        self._partial = self._path.with_name(f".warpenvs-{os.getpid()}{self._path.suffix}")
        self._stride = math.ceil(fps / _MAX_FPS)
        self._fps, self._calls = fps / self._stride, 0
        self._writer: Any = None

    def add(self, frames: Sequence[NDArray[np.uint8]]) -> None:
        self._calls += 1
        if (self._calls - 1) % self._stride:
            return
        frame = grid([frames[env] for env in self._envs])
        if self._writer is None:
            options = CODECS[self._path.suffix.lower()]
            self._partial.touch()  # a folder that cannot be written fails here, with a clear message
            self._writer = imageio_ffmpeg.write_frames(
                str(self._partial),
                frame.shape[1::-1],
                fps=self._fps,
                macro_block_size=2,
                ffmpeg_log_level="error",
                **options,
            )
            self._writer.send(None)
        self._writer.send(frame)

    def finish(self) -> None:
        self._writer.close()
        self._partial.replace(self._path)

    def discard(self) -> None:
        """Remove whatever is unfinished."""
        if self._writer is not None:
            self._writer.close()
            self._partial.unlink(missing_ok=True)
