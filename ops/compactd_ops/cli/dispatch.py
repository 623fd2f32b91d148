"""Parses the command line, runs one command, and turns its failure into a line and an exit code."""

from cyclopts import App, CycloptsError, Parameter
from cyclopts.config import Env

from compactd.errors import CompactdError, InvalidPolicy, InvalidSetting, Unavailable
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.terminal import complain

SERVER_EXTRA = {
    "anthropic",
    "arq",
    "jinja2",
    "openai",
    "prometheus_client",
    "starlette",
    "structlog",
    "uvicorn",
    "uvloop",
}


def dispatch(name: str, target: str, arguments: list[str]) -> int:
    app = App(
        name="compactd",
        version_flags=(),
        config=Env("COMPACTD_", command=False),
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    app.command(f"compactd_ops.cli.{target}", name=name)
    try:
        return int(app([name, *arguments], exit_on_error=False, print_error=False) or Exit.OK)
    except CycloptsError as error:
        complain(f"{error} See `compactd {name} --help`.")
        return Exit.USAGE
    except ImportError as error:
        missing = _missing_package(error)
        if missing not in SERVER_EXTRA:
            raise
        complain(
            f"`{name}` needs {missing}, which comes with the compactd[server] extra. "
            'Run `pip install ".[server]"` in a clone of compactd.'
        )
        return Exit.USAGE
    except BrokenPipeError:
        raise
    except (CompactdError, OSError) as error:
        complain(str(error))
        return _exit_for(error)


def _missing_package(error: ImportError) -> str:
    cause = error.__cause__ if isinstance(error.__cause__, ImportError) else error  # cyclopts wraps it
    return (cause.name or "").partition(".")[0] if isinstance(cause, ModuleNotFoundError) else ""


def _exit_for(error: Exception) -> Exit:
    if isinstance(error, InvalidPolicy | InvalidSetting):
        return Exit.USAGE
    return Exit.UNAVAILABLE if isinstance(error, Unavailable) else Exit.FAILED
