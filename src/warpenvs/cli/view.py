"""Watch a training run's policy, or a task, in the browser."""

import argparse
import contextlib
import json

from gymnasium.error import DependencyNotInstalled

from warpenvs.cli.arguments import add_machine, add_settings, overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN_OR_TASK", help="a training run's folder, or a task such as Ant-v5")
    add_machine(parser, num_envs="4")
    add_settings(parser, {"--seed": "default: the run's, or 0"})
    parser.add_argument("--policy", help="random, zero, controller or module:function; default: the run's, or random")
    parser.add_argument("--paused", action="store_true", help="start paused")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; default: %(default)s")
    parser.add_argument("--port", type=int, metavar="N", help="0 for any; default: 8080, or any if that is busy")


def run(arguments: argparse.Namespace) -> None:
    from warpenvs.run.config import EnvConfig
    from warpenvs.run.train.training import torch_threads
    from warpenvs.run.view.session import ViewSession
    from warpenvs.run.view.source import view_source

    source = view_source(arguments.source, overrides(arguments, EnvConfig), arguments.policy)
    try:
        from warpenvs.run.view.page import ViewerPage
        from warpenvs.run.view.server import serving, url
    except ImportError as error:
        raise DependencyNotInstalled(f'{error}; view needs the viewer extra: pip install ".[viewer]"') from None

    # The server comes first, so that a busy port is not reported after a long compile.
    with serving(arguments.host, arguments.port) as server, contextlib.closing(source.envs()) as envs:
        session = ViewSession(envs, source.policy(envs))
        page = ViewerPage(server, session, source.config.task, arguments.paused)
        address = url(server)
        # From here on, Ctrl-C is the way to end. The policy's batches are too small to share out.
        with contextlib.suppress(KeyboardInterrupt), torch_threads(1):
            print(json.dumps({"url": address}) if arguments.json else f"{address} (Ctrl-C to stop)", flush=True)
            page.run()
