"""Write a trained policy as ONNX."""

import argparse

from warpenvs.cli.output import print_json, print_table, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="of a training run")
    parser.add_argument("--out", metavar="FILE", help="an .onnx file; default: policy.onnx in the run's folder")


def run(arguments: argparse.Namespace) -> None:
    from warpenvs.run.train.export import export

    result = export(arguments.folder, arguments.out)
    if arguments.json:
        print_json(result)
        return
    print(printable(f"{result.out}: {result.task}, after {result.trained_steps:,} steps of training"))
    rows = [
        [kind, name, f"({', '.join(map(str, ['batch', *shape]))})"]
        for kind, shapes in {"input": result.inputs, "output": result.outputs}.items()
        for name, shape in shapes.items()
    ]
    print_table(["", "name", "shape"], rows, (0, 1, 2))
    print(f"call it every {result.control_dt:g} s")
