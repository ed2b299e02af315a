"""Parameters, snapshots and copies, for the single and the vector env alike."""

import json
import os
from abc import abstractmethod
from collections.abc import Container
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from warpenvs.checks import checked_count
from warpenvs.compiler.runtime.buffers import checked, checked_mask, dtype_name, is_array, is_tensor, to_numpy
from warpenvs.compiler.runtime.launch import MAX_ENVS
from warpenvs.envs.attributes import TaskAttributes
from warpenvs.envs.copying import Copier
from warpenvs.envs.draws import Draws, stored
from warpenvs.envs.kernel.backward import variable_key
from warpenvs.envs.kernel.engine import Engine
from warpenvs.envs.kernel.parameters import state_name
from warpenvs.envs.kernel.state import SWITCHES
from warpenvs.envs.randomization import Variation, check_values, checked_draw, checked_variation, parameter
from warpenvs.envs.rendering import Pictures
from warpenvs.envs.snapshot import Snapshot, read_snapshot
from warpenvs.files import reason
from warpenvs.rng.seeds import MAX_SEED
from warpenvs.task.declarations import KINDS_TAKEN
from warpenvs.task.inputs import tunable_value


class BaseEnv(TaskAttributes):
    """Both kinds of env have these members. The task's keywords are attributes too, which can only be read."""

    _engine: Engine
    _name: str  # the task's
    _keywords: dict[str, Any]  # the constructor's
    _pictures: Pictures
    _variation: Variation
    _seed: int  # the constructor's, None counting as 0
    _batch_shape: tuple[int, ...]  # (num_envs,), or () for a single env

    @abstractmethod
    def _rows(self, state: Any) -> Any:
        """A copy of an (items, envs) array as (*batch shape, items), in the env's output type."""

    @abstractmethod
    def _observe(self) -> Any:
        """The latest observation, again."""

    @property
    def build_seed(self) -> int:
        """The seed of all that the envs share, such as terrain and `variation`. It is `seed + rebuild`."""
        return self._seed + self._engine.rebuild

    def _vary(self, sizes: bool = True) -> None:
        changes, size = self._variation.draw(self._engine.task, self.build_seed)
        self._pictures.change(changes)
        if changes.hfield_data is not None:
            self._engine.set_table("heights", changes.hfield_data[:, None])
        if sizes and size is not None:
            if "size" in self._engine.program.own.set_by_reset:
                raise ValueError(f"{self._task.name}.reset sets the size that variation draws; draw it with randomize")
            self.set_parameter("size", size)

    def _mask(self, mask: Any) -> Any:
        if mask is not None and not self._batch_shape:
            raise TypeError("a single env takes no mask")
        return self._engine.buffers.readable_mask(mask, self._engine.num_envs)

    def get_parameter(self, name: str) -> Any:
        """Read each env's values of a parameter of the model, whether or not it is randomised.

        Args:
            name: A name that `randomize` takes, such as "mass".

        Returns:
            A copy in the env's output type, of shape (num_envs, *shape). For "mass", that is (num_envs, nbody).
        """
        engine = self._engine
        nominal = parameter(self._engine.task, name).nominal
        state = engine.state.get(state_name(name))
        if state is None:
            state = engine.buffers.from_host(np.repeat(nominal.reshape(-1, 1), engine.num_envs, axis=1))
        return self._rows(state).reshape(self._batch_shape + nominal.shape)

    def set_parameter(self, name: str, values: Any, mask: Any = None) -> None:
        """Set a parameter of the model, until it is next drawn. Nothing is compiled.

        Args:
            name: A name that the env was given in `randomize`. Elements that it did not choose stay nominal.
            values: One env's values, for all alike, or a row for each env. Only NumPy arrays and lists are checked
                against the parameter's limits.
            mask: The (num_envs,) bools that choose the envs; by default, all.

        Raises:
            ValueError: If the parameter is a constant of this env. Make it with `randomize={name: None}` to set it.
        """
        engine = self._engine
        shape = parameter(self._engine.task, name).nominal.shape
        self._require_named(name, engine.program.own.names)
        if engine.program.backward is not None and is_tensor(values) and values.shape == shape:
            values = values.expand(self._batch_shape + shape)
        if not is_array(values) or values.ndim <= len(shape):
            values = to_numpy(values) if is_array(values) else np.asarray(values)
            values = np.broadcast_to(values, self._batch_shape + shape) if values.shape == shape else values
        values = checked(values, name, self._batch_shape + shape)
        if isinstance(values, np.ndarray):
            taken = values if mask is None else values[to_numpy(checked_mask(mask, "mask", len(values)))]
            check_values(engine.task, name, taken, engine.program.own.of(name))
        engine.set_parameter(name, values if self._batch_shape else to_numpy(values)[None], self._mask(mask))

    def set_randomization(self, name: str, draw: Any) -> None:
        """Change how a parameter is drawn, from its next draw on. Nothing is compiled.

        Args:
            name: A name that the env was given in `randomize`.
            draw: A new entry for `randomize`, such as `(0.5, 1.5)`, for the elements that were chosen or some of them.
        """
        engine = self._engine
        draws = checked_draw(engine.task, name, draw, engine.program.own.drawn.get(name))
        self._require_named(name, engine.draws)
        engine.set_draws({name: draws})

    def _require_named(self, name: str, named: Container[str]) -> None:
        if name not in named:
            raise ValueError(f"{name} is compiled into this env; make it with randomize={{{name!r}: None}} to set it")

    def get_variable(self, name: str) -> Any:
        """Read each env's value of one of the task's `sim.vars`.

        Args:
            name: The variable's name.

        Returns:
            A copy in the env's output type, of shape (num_envs, *shape). Bools and ints stay bools and ints.
        """
        first = self._first_value(name)
        rows = self._engine.variable(name)
        shape = self._batch_shape + first.shape
        if not is_tensor(rows):
            return self._rows(rows).reshape(shape).astype(first.dtype)[()]
        if first.dtype.kind == "f":
            return self._engine.with_gradient(variable_key(name), self._rows(rows).reshape(shape))
        values = rows[:, : self._engine.num_envs].T.reshape(shape)
        return values.bool() if first.dtype.kind == "b" else values.long()

    def set_variable(self, name: str, values: Any, mask: Any = None) -> None:
        """Set one of the task's `sim.vars`, for example to give commands.

        Args:
            name: The variable's name.
            values: One number, one env's values, or a row for each env.
            mask: The (num_envs,) bools that choose the envs; by default, all.
        """
        values = self._checked_variable(name, values, self._batch_shape)
        if mask is not None and not self._batch_shape:
            raise TypeError("a single env takes no mask")
        mask = None if mask is None else checked_mask(mask, "mask", self._engine.num_envs)
        self._engine.set_variable(name, values, mask)

    def _send_input(self, name: str) -> None:
        self._engine.send_input(name)

    def _table_copy(self, name: str, values: Any) -> Any:
        """A tensor stays on its device, if the env's memory is torch's too."""
        if not (is_tensor(values) and is_tensor(self._engine.state["qpos"])):
            return super()._table_copy(name, values)
        kinds = KINDS_TAKEN[self._task.inputs.tables[name].dtype.kind]
        return checked(values, f"the table {name}", tuple(values.shape), kinds).detach().clone()

    @cached_property
    def _copier(self) -> Copier:
        return Copier(self._engine.batch)

    def snapshot(self) -> Snapshot:
        """Copy everything that determines the envs' future, on the device. The state of wrappers is not included.

        Returns:
            A snapshot for `restore`. With the same actions, a restored env repeats bit for bit on the same kind of
            device.
        """
        self._engine.require_reset("snapshot()")
        return self._snapshot()

    def _snapshot(self) -> Snapshot:
        engine = self._engine
        header = {
            **self._identity,
            "num_envs": engine.batch.num_envs,
            "seed": self._seed,
            "rebuild": engine.rebuild,
            "variation": {key: value for key, value in asdict(self._variation).items() if value},
            "randomize": {name: stored(draws) for name, draws in engine.draws.items()},
        }
        if self._chosen_entries:
            header["entries"] = self._chosen_entries
        inputs = self._task.inputs
        if inputs.values:
            header["tunables"] = {name: values.tolist() for name, values in inputs.values.items()}
        return Snapshot(header, self._copier.take(), dict(inputs.replaced))

    @cached_property
    def _chosen_entries(self) -> dict[str, list[int]]:
        """Of the parameters that differ by env in some entries only."""
        own = self._engine.program.own
        return {x: own.of(x) for x in own.names if len(own.of(x)) < parameter(self._engine.task, x).nominal.size}

    @cached_property
    def _identity(self) -> dict[str, Any]:
        """What another env must share for a snapshot to mean the same there. A model's path may differ."""
        task = self._engine.task
        keywords = {name: value for name, value in task.keywords.items() if self._is_compared(name)}
        name = self._name.rpartition(":")[2]
        return {"task": name, "keywords": json.loads(json.dumps(keywords)), "model": task.signature()}

    def _is_compared(self, keyword: str) -> bool:
        return keyword not in ("xml_file", "package_dir", *self._task.inputs.tunables)

    def restore(self, saved: Snapshot | str | os.PathLike[str], mask: Any = None, source: Any = None) -> Any:
        """Go back to a snapshot, or copy saved envs into these.

        Without `mask` and `source`, what the envs share is restored too: the build, the ranges of randomisation, the
        tunables and the tables.

        Args:
            saved: A snapshot, or the path of a file that `Snapshot.save` wrote.
            mask: The (num_envs,) bools that choose the envs that change; by default, all.
            source: Which saved env each one becomes, as an int for all or as (num_envs,) ints. It is needed if the
                snapshot has neither one env nor `num_envs`.

        Returns:
            The observation of every env.

        Raises:
            ValueError: If the file is damaged, or the snapshot is of another task, model, keywords or names in
                `randomize`. The envs are then unchanged.
        """
        engine = self._engine
        if not isinstance(saved, (Snapshot, str, os.PathLike)):
            raise TypeError(f"restore takes a snapshot or the path of one, got {type(saved).__name__}")
        what = "the snapshot" if isinstance(saved, Snapshot) else os.fspath(saved)
        saved = saved if isinstance(saved, Snapshot) else read_snapshot(saved)
        try:
            saved = self._with_switches(saved)
            seed, rebuild, variation, draws = self._checked_header(saved)
            tunables, tables = self._changed_inputs(saved)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise ValueError(f"{what} does not fit this env: {reason(error)}") from None
        if mask is not None:
            engine.require_reset("a masked restore")
        whole = mask is None and source is None
        mask = self._mask(mask)
        source = self._source(saved, source)
        self._copier.put({name: engine.buffers.readable(array) for name, array in saved._arrays.items()}, mask, source)
        engine.note_restored(mask)
        if whole and (seed, rebuild, variation) != (self._seed, engine.rebuild, self._variation):
            self._seed = seed
            engine.rebuild = rebuild
            self._variation = variation
            self._vary(sizes=False)
        if whole and draws != engine.draws:
            engine.set_draws(draws)
        if whole:
            self._restore_inputs(tunables, tables)
        engine.ready = True
        return self._observe()

    def _changed_inputs(self, saved: Snapshot) -> tuple[dict[str, Any], dict[str, Any]]:
        """The snapshot's tunables and tables, where they differ. A table is None if it is as `setup` made it."""
        inputs = self._task.inputs
        # A keyword may have become a tunable since, or the reverse.
        kept = _keywords_and_tunables(saved)
        tunables = {name: tunable_value(name, x, kept[name]) for name, x in inputs.tunables.items() if name in kept}
        tables = {name: None for name in inputs.replaced if name not in saved._tables}
        for name, values in saved._tables.items():
            if values is not inputs.replaced.get(name):
                self._checked_table(name, values)
                tables[name] = values
        return {name: x for name, x in tunables.items() if not np.array_equal(x, inputs.values[name])}, tables

    def _restore_inputs(self, tunables: dict[str, Any], tables: dict[str, Any]) -> None:
        for held, changed in ((self._task.inputs.values, tunables), (self._task.inputs.replaced, tables)):
            for name, values in changed.items():
                self._change(held, name, values)

    def _with_switches(self, saved: Snapshot) -> Snapshot:
        """A snapshot from before the task switched any equality has them all as the model does."""
        layout = self._copier.layout
        # Its `constants` would lack the weights of the bodies that only such an equality holds.
        if SWITCHES[0] not in layout or SWITCHES[0] in saved._arrays or "constants" in layout:
            return saved
        initial = self._engine.task.system.initial
        count = len(saved._arrays["qpos"])
        added = {name: np.tile(np.asarray(getattr(initial, name), float), (count, 1)) for name in SWITCHES}
        return replace(saved, _arrays=saved._arrays | added)

    def _checked_header(self, saved: Snapshot) -> tuple[int, int, Variation, dict[str, Draws]]:
        """Raise unless the snapshot fits. Returns what its envs share: seed, rebuild, variation and draws."""
        header = saved._header
        own = self._identity
        engine = self._engine
        if header["task"] != own["task"]:
            raise ValueError(f"it is of {header['task']}, not {own['task']}")
        for name, value in _keywords_and_tunables(saved).items():
            if self._is_compared(name) and value != own["keywords"].get(name):
                raise ValueError(f"it has {name}={value!r}, not {own['keywords'].get(name)!r}")
        for name, values in header["model"].items():
            if name.startswith("variable ") and name not in own["model"]:
                raise ValueError(f"it has the {name}, which this task has not")
            ours = own["model"].get(name, values)  # a later release may have stored more of the model
            if values != ours and (len(values) != len(ours) or not np.allclose(values, ours, 1e-6, 1e-9)):
                raise ValueError(f"it is of another model, whose {name} differs")
        if header["randomize"].keys() != engine.draws.keys():
            raise ValueError(
                f"its envs have their own {list(header['randomize'])}, and these their own {list(engine.draws)}"
            )
        if header.get("entries", {}) != self._chosen_entries:
            raise ValueError("its envs have their own parameters for other elements")
        count = checked_count(header["num_envs"], "num_envs", 1, MAX_ENVS)
        layout = {name: ((count, items), np.dtype(dtype).name) for name, (items, dtype) in self._copier.layout.items()}
        if {name: (tuple(array.shape), dtype_name(array)) for name, array in saved._arrays.items()} != layout:
            raise ValueError("its arrays have other names, shapes or types")
        seed = checked_count(header["seed"], "seed", 0, MAX_SEED)
        rebuild = checked_count(header["rebuild"], "rebuild", 0, 2**31 - 1)
        draws = {
            name: checked_draw(engine.task, name, header["randomize"][name], x)
            for name, x in engine.program.own.drawn.items()
        }
        return seed, rebuild, checked_variation(engine.task, header["variation"], {}), draws

    def _source(self, saved: Snapshot, source: Any) -> Any:
        count = self._engine.num_envs
        if source is None:
            if saved.num_envs not in (1, count):
                raise ValueError(f"the snapshot has {saved.num_envs} envs and this has {count}; say which with source=")
            return 0 if saved.num_envs == 1 else None
        if np.ndim(source) == 0 and not is_array(source):
            return checked_count(source, "source", 0, saved.num_envs - 1)
        if not is_array(source) or source.ndim:
            source = checked(source, "source", (count,), "iu")
        else:  # as `argmax` gives it
            source = checked(source, "source", (), "iu")
            source = np.broadcast_to(source, count) if isinstance(source, np.ndarray) else source.expand(count)
        if isinstance(source, np.ndarray) and not ((source >= 0) & (source < saved.num_envs)).all():
            raise ValueError(f"source must be from 0 to {saved.num_envs - 1}, got {source.min()} to {source.max()}")
        return self._engine.buffers.readable(source)

    def __getstate__(self) -> dict[str, Any]:
        """For `pickle` and `copy.deepcopy`: how to build the env again, its state, and what others have set on it."""
        kept = {name: value for name, value in vars(self).items() if not name.startswith(("_", "observation_space"))}
        kept |= {name: value for name, value in vars(self).items() if name.startswith("_np_random")}
        return {"keywords": self._keywords, "snapshot": self._snapshot(), "ready": self._engine.ready, "kept": kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state["keywords"])
        self.restore(state["snapshot"])
        self._engine.ready = state["ready"]
        vars(self).update(state["kept"])

    def _close(self, for_good: bool) -> None:
        vars(self).pop("_copier", None)
        self._pictures.close()
        self._engine.close(for_good)


def _keywords_and_tunables(saved: Snapshot) -> dict[str, Any]:
    return {**saved._header["keywords"], **saved._header.get("tunables", {})}
