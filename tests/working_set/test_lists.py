import pytest

from compactd_service.engine.working_set import deed, files_named

FAILED = "Process exited with code 1"


def test_an_error_is_open_until_the_same_kind_of_call_succeeds(session):
    session.run("make check", "compiling\nerror: tax_total is undefined\n", FAILED)
    assert "- $ make check [out0]: error: tax_total is undefined" in session.text()
    session.run("make check VERBOSE=1", "fine")
    assert "Failed" not in session.text()


def test_a_search_that_found_nothing_is_no_error(session):
    session.run("grep -r tax_total src", "", FAILED)
    assert "Failed" not in session.text()


def test_a_task_runs_until_a_poll_reports_its_end_and_then_owns_the_error(session):
    session.run("make check", "", "Process running with session ID 4711")
    assert "not seen to finish:\n- $ make check [out0], id 4711" in session.text()
    session.call({"session_id": 4711}, f"{FAILED}\nOutput:\nFAIL: rounding\n")
    assert "not seen to finish" not in session.text()
    assert "- $ make check [out1]: FAIL: rounding" in session.text()


def test_commands_that_recur_are_listed_unless_they_only_look_or_are_in_view(session):
    for command in ["make check", "ls src", "make once", "ls src", "make check"]:
        last = session.run(command)
    assert session.text() == "Commands run more than once:\n- make check"
    assert session.text(in_view=[last.input_handle]) == ""


def test_changed_files_are_listed_latest_first(session):
    for path in ["a.py", "b.py", "c.py", "a.py"]:
        session.edit(path, "x", "y")
    assert "Files changed, latest first:\n- a.py\n- c.py\n- b.py" in session.text()


@pytest.mark.parametrize(
    ("tool_input", "files", "changed"),
    [
        ({"file_path": "/shop/tax.py"}, ["/shop/tax.py"], []),
        ({"path": "tax.py", "oldText": "a", "newText": "b"}, ["tax.py"], ["tax.py"]),
        ({"path": "tax.py", "edits": [{"old_string": "a", "new_string": "b"}]}, ["tax.py"], ["tax.py"]),
        ({"pattern": "tax", "path": "src"}, [], []),
        ({"command": "cd /shop && wc -l a.py b.py"}, ["/shop/a.py", "/shop/b.py"], []),
        ({"command": "sed -i s/a/b/ a.py"}, ["a.py"], ["a.py"]),
        ({"command": "pytest a.py > log.txt"}, ["a.py", "log.txt"], ["log.txt"]),
        ({"command": "curl https://example.com/a.json"}, [], []),
        ("*** Begin Patch\n*** Delete File: a.py\n*** End Patch", ["a.py"], ["a.py"]),
        ({"order": "A-1001"}, [], []),
        (None, [], []),
    ],
)
def test_a_call_is_read_by_its_shape(session, tool_input, files, changed):
    assert files_named(tool_input) == files
    assert deed(session.call(tool_input)).changed == changed
