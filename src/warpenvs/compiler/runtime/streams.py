"""torch's CUDA streams, as Warp's."""

import functools
import sys

import warp as wp


@functools.cache  # never dropped, since releasing a Warp stream makes CUDA calls that would break a graph capture
def warp_stream(device: str, handle: int) -> wp.Stream:
    with wp.get_device(device).context_guard:  # or this would become torch's current device
        return wp.Stream(device, cuda_stream=handle)


def torch_uses(device: wp.Device) -> bool:
    """Whether it is a GPU, and the program has started torch's CUDA."""
    torch = sys.modules.get("torch")
    return not device.is_cpu and torch is not None and torch.cuda.is_initialized()


def torch_side_stream(device: wp.Device) -> wp.Stream | None:
    """torch's current stream on a GPU, unless that is the default stream, which CUDA keeps in order with Warp's."""
    if not torch_uses(device):
        return None
    handle = sys.modules["torch"].cuda.current_stream(device.ordinal).cuda_stream
    return warp_stream(device.alias, handle) if handle else None


def torch_is_capturing(device: wp.Device) -> bool:
    """Warp's `device.is_capturing` sees only its own stream."""
    stream = torch_side_stream(device)
    return stream is not None and stream.is_capturing
