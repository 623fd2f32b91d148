import pytest

from compactd_ops.cli import main


@pytest.fixture
def run(capsys):
    """Runs a command, and returns its exit code, standard output and standard error."""
    return lambda *arguments: (main([str(argument) for argument in arguments]), *capsys.readouterr())
