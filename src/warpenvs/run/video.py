"""Writing chosen envs to a video file, side by side."""

import math
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
from gymnasium.error import DependencyNotInstalled
from numpy.typing import NDArray

from warpenvs.files import Draft, writing

# Players want yuv420p, whose sides must be even. The default preset takes longer than drawing the frames does.
_H264 = "-vcodec libx264 -preset superfast -crf 15 -pix_fmt yuv420p -vf scale=ceil(iw/2)*2:ceil(ih/2)*2"
_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"  # per frame, so none are held back
_FORMATS = {
    ".mp4": f"-f mp4 {_H264}",
    ".mkv": f"-f matroska {_H264}",
    ".mov": f"-f mov {_H264}",
    ".gif": f"-f gif -pix_fmt pal8 -filter_complex {_PALETTE}",
}
_MAX_FPS = 60  # players show no more, so faster tasks skip frames


def grid(frames: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """The frames in rows, as near a square as may be."""
    columns = math.ceil(math.sqrt(len(frames)))
    padded = [*frames, *[np.zeros_like(frames[0])] * (-len(frames) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])


def check_video(path: str, envs: Sequence[int], num_envs: int, coming: str | Path = ".") -> None:
    """Raise for what would only fail once frames are written. The folder `coming` will have been made by then."""
    file = Path(path).resolve()
    made = Path(coming).expanduser().resolve()
    if Path(path).suffix.lower() not in _FORMATS:
        raise ValueError(f"the video {path!r} must end in one of {', '.join(_FORMATS)}")
    if file.is_dir() or made.is_relative_to(file) or not (file.parent.is_dir() or made.is_relative_to(file.parent)):
        raise ValueError(f"the video {path!r} must be a file in a folder that exists")
    if wrong := [env for env in envs if not 0 <= env < num_envs]:
        raise ValueError(f"the video's envs must be from 0 to {num_envs - 1}, got {wrong[0]}")
    _ffmpeg()


def _ffmpeg() -> str:
    """The program's path."""
    try:
        import imageio_ffmpeg

        return imageio_ffmpeg.get_ffmpeg_exe()
    except (ImportError, RuntimeError) as error:
        raise DependencyNotInstalled(f"{error}; a video needs pip install imageio-ffmpeg") from None


class Video:
    """Plays in real time. The file appears whole when it is finished, and until then an old one is left alone."""

    def __init__(self, path: str, envs: Sequence[int], fps: int) -> None:
        self._path = path
        self._draft = Draft(Path(path).absolute())  # so that ffmpeg cannot take the name for an option or a URL
        self._envs = envs
        self._stride = math.ceil(fps / _MAX_FPS)
        self._fps = Fraction(fps / self._stride).limit_denominator()
        self._calls = 0
        self._encoder: subprocess.Popen[bytes] | None = None

    def add(self, frames: Sequence[NDArray[np.uint8]]) -> None:
        self._calls += 1
        if (self._calls - 1) % self._stride:
            return
        frame = grid([frames[env] for env in self._envs])
        if self._encoder is None:
            self._encoder = self._start(*frame.shape[:2])
        assert self._encoder.stdin is not None
        try:
            self._encoder.stdin.write(frame.tobytes())
        except BrokenPipeError:
            self._wait()  # raises with ffmpeg's own reason
            raise

    def _start(self, height: int, width: int) -> subprocess.Popen[bytes]:
        """By hand, because `imageio_ffmpeg.write_frames` does not tell whether ffmpeg succeeded."""
        with writing(self._path):
            self._draft.path.touch()
        # Without -xerror, older versions exit with 0 when they cannot finish the file.
        source = f"-y -v error -xerror -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {self._fps} -i -"
        output = _FORMATS[self._draft.target.suffix.lower()]
        command = [_ffmpeg(), *source.split(), *output.split(), str(self._draft.path)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def _wait(self) -> None:
        assert self._encoder is not None
        _, complaint = self._encoder.communicate()
        status = self._encoder.returncode
        if status < 0:
            raise OSError(f"cannot write {self._path}: ffmpeg was stopped ({signal.strsignal(-status)})")
        if status > 0:
            first_line = complaint.decode(errors="replace").partition("\n")[0]
            raise OSError(f"cannot write {self._path}: ffmpeg ended with status {status}. {first_line}")

    def finish(self) -> None:
        self._wait()
        with writing(self._path):
            self._draft.publish()

    def discard(self) -> None:
        """Remove whatever is unfinished."""
        if self._encoder is not None:
            with suppress(BrokenPipeError), self._encoder:  # closes its pipes, and waits for it
                self._encoder.kill()
        self._draft.discard()
