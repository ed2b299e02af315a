"""A training run's policy as an ONNX model, from raw observations to the actions that an env takes."""

import json
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled
from torch import Tensor, nn

import warpenvs
from warpenvs.envs.rendering import CAMERA_KEYWORDS
from warpenvs.files import replacing
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.evaluation import nominal_envs, saved_agent
from warpenvs.run.train.ppo import CLIP, Agent
from warpenvs.task.built import BuiltTask

try:
    import onnx
    from onnx import helper, numpy_helper
except ModuleNotFoundError as error:
    if error.name != "onnx":
        raise
    raise DependencyNotInstalled('exporting needs ONNX: pip install onnx, or the extra "warpenvs[onnx]"') from None

_FILE = "policy.onnx"
# Old versions, since the runtimes on robots are often old too.
_OPSET = 13
_IR_VERSION = 7
_OPERATORS = {nn.Tanh: "Tanh", nn.ReLU: "Relu", nn.ELU: "Elu"}
_LEFT_OUT = ("xml_file", "package_dir", *CAMERA_KEYWORDS)  # of the keywords: a machine's paths, and the looks


@dataclass(frozen=True)
class Exported:
    """Shapes are those of one env, after the batch axis."""

    task: str
    out: str
    trained_steps: int
    control_dt: float  # s between actions
    inputs: dict[str, tuple[int, ...]]
    outputs: dict[str, tuple[int, ...]]


def export(run: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Exported:
    """By default, it is written beside the checkpoint."""
    if out is not None and Path(out).suffix.lower() != ".onnx":
        raise ValueError(f"the file's name must end in .onnx, got {os.fspath(out)!r}")
    saved = Checkpoint.read(run)
    path = saved.path.with_name(_FILE) if out is None else Path(out).expanduser()
    config = saved.config(device="cpu")
    steps = len(saved.history) * config.batch_size
    with replacing(path) as draft, closing(nominal_envs(config, 1)) as envs:
        agent = saved_agent(saved, envs)
        inputs = agent.actor_inputs.shapes or {"observation": (agent.actor_inputs.size,)}
        outputs = {"_action" if "action" in inputs else "action": envs.single_action_space.shape or ()}
        exported = Exported(config.task, str(path), steps, float(envs._task.system.dt), inputs, outputs)
        model = _model(agent, exported)
        helper.set_model_props(model, _metadata(exported, agent, envs._task, config.keywords))
        draft.write_bytes(model.SerializeToString())
    return exported


class _OnnxGraph:
    """Its own values' names begin with an underscore, as no group's does."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: str | float | Tensor, **attributes: int) -> str:
        """Returns the name of the result. An operand is such a name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"_{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], result, **attributes))  # type: ignore[arg-type]
        return result

    def _constant(self, values: float | Tensor) -> str:
        array = values.detach().float().numpy() if isinstance(values, Tensor) else np.array(values, np.float32)
        name = f"_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _model(agent: Agent, exported: Exported) -> onnx.ModelProto:
    """It follows `Agent.act`."""
    graph = _OnnxGraph()
    pick = agent.actor_inputs.pick
    rows = graph.add("Concat", *(graph.add("Flatten", name, axis=1) for name in exported.inputs), axis=1)
    rows = graph.add("Sub", rows, pick(agent.normalize.mean))
    rows = graph.add("Mul", rows, pick(agent.normalize.scale()))
    rows = graph.add("Clip", rows, -CLIP, CLIP)
    for layer in agent.actor:
        if isinstance(layer, nn.Linear):
            rows = graph.add("Gemm", rows, layer.weight, layer.bias, transB=1)
        else:
            rows = graph.add(_OPERATORS[type(layer)], rows)
    if agent.discrete:
        graph.add("ArgMax", rows, axis=1, keepdims=0)
    else:
        rows = graph.add("Mul", rows, agent.high / 2 - agent.low / 2)
        rows = graph.add("Add", rows, agent.high / 2 + agent.low / 2)
        # Clipping comes last, so that rounding cannot take an action past its bounds.
        graph.add("Min", graph.add("Max", rows, agent.low), agent.high)
    graph.nodes[-1].output[:] = list(exported.outputs)

    inputs = _batches(exported.inputs, onnx.TensorProto.FLOAT)
    outputs = _batches(exported.outputs, onnx.TensorProto.INT64 if agent.discrete else onnx.TensorProto.FLOAT)
    return helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="warpenvs",
        producer_version=warpenvs.__version__,
    )


def _batches(shapes: dict[str, tuple[int, ...]], dtype: int) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, dtype, ["batch", *shape]) for name, shape in shapes.items()]


def _metadata(exported: Exported, agent: Agent, task: BuiltTask, keywords: dict[str, Any]) -> dict[str, str]:
    """Each value is JSON."""
    facts: dict[str, Any] = {
        "task": exported.task,
        "trained_steps": exported.trained_steps,
        "control_dt": exported.control_dt,
        "keywords": {name: value for name, value in keywords.items() if name not in _LEFT_OUT},
    }
    if agent.discrete:
        facts["action_count"] = int(task.action_space.n)
    else:
        facts["action_low"] = agent.low.tolist()
        facts["action_high"] = agent.high.tolist()
    if (model := task.system.mj_model) is not None:
        facts["timestep"] = model.opt.timestep
        facts["joint_names"] = [model.joint(k).name for k in range(model.njnt)]
        facts["actuator_names"] = [model.actuator(k).name for k in range(model.nu)]
    return {name: json.dumps(value) for name, value in facts.items()}
