"""Which models have gradients."""

from warpenvs.physics.importer.support import refuse
from warpenvs.physics.model import Model


def require_gradients(model: Model) -> None:
    """Raise `UnsupportedModel` for a feature whose derivative would be wrong."""
    # Its sweeps stop short of a root, so the solver's rule does not hold for them.
    if model.noslip is not None:
        refuse([f"gradients through option noslip_iterations = {model.noslip.iterations} (set it to 0)"])
