"""The window of `render_mode="human"`."""

from typing import Any

from gymnasium.error import DependencyNotInstalled
from numpy.typing import NDArray


def require_pygame() -> Any:
    try:
        import pygame
    except ImportError:
        raise DependencyNotInstalled(
            'windows and classic-control frames need pygame: pip install "gymnasium[classic-control]"'
        ) from None
    return pygame


class Window:
    """Opens at the first frame, and shows frames no faster than `fps`."""

    def __init__(self, title: str, fps: int) -> None:
        self._title = title
        self._fps = fps
        self._clock: Any = None

    def show(self, frame: NDArray[Any]) -> None:
        pygame = require_pygame()
        size = frame.shape[1::-1]
        if self._clock is None:
            self._clock = pygame.time.Clock()
        # pygame has one window per process, which another env may have closed or resized.
        pygame.display.init()
        if (screen := pygame.display.get_surface()) is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
            pygame.display.set_caption(self._title)
        screen.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
        pygame.event.pump()
        self._clock.tick(self._fps)
        pygame.display.flip()

    def close(self) -> None:
        if self._clock is not None:
            self._clock = None
            require_pygame().display.quit()
