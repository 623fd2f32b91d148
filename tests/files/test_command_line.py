"""The frame that every command runs in."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from compactd_ops.cli import COMMANDS, main
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.terminal import print_json, safe
from tests.files.samples import CHAT, save


def command(*arguments, before=""):
    return [
        sys.executable,
        "-c",
        f"import sys; {before}\nfrom compactd_ops.cli import main; exit(main())",
        *arguments,
    ]


def test_the_overview_lists_every_command_and_imports_none():
    blocked = "sys.modules.update(cyclopts=None, rich=None, compactd=None)"

    shown = subprocess.run(
        command("--help", before=blocked), capture_output=True, text=True, check=True
    ).stdout

    assert all(name in shown and summary in shown for name, (_, summary) in COMMANDS.items())


@pytest.mark.parametrize("name", ["compact", "replay"])
def test_a_commands_help_has_examples_and_variables(name, capsys):
    assert main([name, "--help"]) == Exit.OK
    shown = capsys.readouterr().out
    assert shown.count(f"compactd {name} ") > 2 and "COMPACTD_CEILING" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compcat"], "no command"),
        (["compact", "--ceiling", "many"], "--ceiling"),
        (["compact", "--ceiling", "5"], "ceiling must be"),
        (["compact", "--policy", "target=5"], "JSON object"),
        (["replay", "--policy", '{"size": 5}'], "no 'size'"),
        (["replay", "--policy", '{"clearing": "provider"}'], "cannot be replayed"),
    ],
)
def test_a_wrong_argument_is_one_line_and_a_usage_error(arguments, cause, capsys):
    assert main(arguments) == Exit.USAGE
    out, err = capsys.readouterr()
    assert not out and cause in err and err.count("\n") == 1


def test_a_missing_extra_is_named(monkeypatch, tmp_path, capsys):
    import compactd_ops.cli

    save(tmp_path / "needy.py", "import arq\n")
    monkeypatch.setattr(compactd_ops.cli, "__path__", [*compactd_ops.cli.__path__, str(tmp_path)])
    monkeypatch.setitem(COMMANDS, "needy", ("needy:run", ""))
    monkeypatch.setitem(sys.modules, "arq", None)

    assert main(["needy"]) == Exit.USAGE
    assert 'pip install ".[server]"' in capsys.readouterr().err


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)

    done = subprocess.run(command("--help"), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)

    assert (done.returncode, done.stderr) == (Exit.PIPE_CLOSED, b"")


def test_ctrl_c_is_quiet(tmp_path):
    os.mkfifo(tmp_path / "slow")
    listens = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with (
        subprocess.Popen(
            command("compact", tmp_path / "slow", before=listens), stderr=subprocess.PIPE
        ) as child,
        (tmp_path / "slow").open("wb"),  # returns once the command is reading
    ):
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == Exit.INTERRUPTED
        assert b"Traceback" not in child.stderr.read()


def test_progress_shows_on_a_terminal_only(tmp_path, capsys, monkeypatch):
    arguments = ["compact", str(save(tmp_path / "a.jsonl", CHAT))]
    main(arguments)
    assert "Compacting" not in capsys.readouterr().err

    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with (
        os.fdopen(screen, "rb", buffering=0) as shown,
        os.fdopen(terminal, "w") as stderr,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", stderr)
        main(arguments)
        assert b"Compacting" in shown.read(4096)


def test_text_cannot_drive_the_terminal(capsys):
    assert safe("é\x1b[2J\n\u202e\x9b") == r"é\x1b[2J\n\u202e\x9b"
    print_json("é\x1b\x9b")
    assert capsys.readouterr().out == '"é\\u001b\\u009b"\n'
