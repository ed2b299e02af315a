"""Islands: the trees that constraints join. Each sweeps until its own cost stops falling."""

from warpenvs.compiler import Array, Bool, Int, Real, Table, Variable, Vector, repeat, select, zeros
from warpenvs.physics.model import Model
from warpenvs.physics.model.noslip import NoSlip


class Islands:
    """A part is a tree, or the whole model if MuJoCo is told to find no islands."""

    def __init__(self, model: Model, options: NoSlip, masses: Vector) -> None:
        """`masses` is the diagonal of the mass matrix."""
        trees = [model.bodies[link].tree if options.islands else model.main_tree for link in model.links]
        parts = {tree: part for part, tree in enumerate(dict.fromkeys(trees))}
        self.of_links = Table([parts[tree] for tree in trees])  # by place in `Model.links`
        self.of_dofs = [
            parts[tree] for link, tree in zip(model.links, trees, strict=True) for _ in model.bodies[link].dofs
        ]
        traces = zeros(len(parts))
        for part, mass in zip(self.of_dofs, masses, strict=True):
            traces[part] += mass
        self._count = len(parts)
        self._least_gains = Table(list(options.tolerance * traces))
        self._labels = Array[Int](range(len(parts)))
        self._gains = Array[Real]([0.0] * len(parts))
        self._sweeping = Array[Bool]([True] * len(parts))

    def join(self, first: Int, second: Int) -> None:
        if self._count == 1:
            return
        dropped, kept = (self._labels.at(part).get() for part in (first, second))
        for part in repeat(self._count):
            label = self._labels.at(part)
            label.set(select(label.get() == dropped, kept, label.get()))

    def is_sweeping(self, part: Int) -> Bool:
        return self._count == 1 or self._sweeping.at(part).get()

    def gain(self, part: Int, amount: Real) -> None:
        self._gains.at(part).add(amount)

    def end_sweep(self) -> Bool:
        """Whether any island goes on."""
        goes_on = Variable[Bool](False)
        for part in repeat(self._count):
            excess = Variable(0.0)
            for other in repeat(self._count):
                is_joined = self._labels.at(other).get() == self._labels.at(part).get()
                excess.add(select(is_joined, self._gains.at(other).get() - self._least_gains.at(other), 0.0))
            self._sweeping.at(part).set(excess.get() > 0)
            goes_on.set(goes_on.get() | (excess.get() > 0))
        for part in repeat(self._count):
            self._gains.at(part).set(0.0)
        return goes_on.get()
