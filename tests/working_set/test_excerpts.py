import random

import pytest

from .recording import Recording, module, numbered

TAX = module("tax")
TEXT = "\n".join(TAX) + "\n"
WHOLE = [(f"lines 1-{len(TAX)}", TAX)]


def patch(path, *rows):
    return "\n".join(["*** Begin Patch", f"*** Update File: {path}", *rows, "*** End Patch"])


@pytest.mark.parametrize(
    ("tool_input", "output"),
    [
        ({"file_path": "tax.py"}, numbered(TAX)),
        ({"file_path": "tax.py"}, numbered(TAX) + "\n\n<system-reminder>\nBe careful.\n</system-reminder>\n"),
        ({"path": "tax.py"}, TEXT),
        ({"path": "tax.py"}, TEXT.replace("\n", "\r\n")),
        ({"path": "tax.py"}, "\ufeff" + TEXT),
        ({"path": "tax.py"}, TEXT + "\n[40 more lines in file. Use offset=36 to continue]"),
        ({"command": "view", "path": "tax.py"}, "The result of `cat -n` on tax.py:\n" + numbered(TAX)),
        ({"command": "cat tax.py"}, TEXT),
        ({"command": ["bash", "-lc", "sed -n '1,90p' tax.py"]}, TEXT),
        ({"cmd": "nl -ba tax.py | head -n 90"}, numbered(TAX).replace("→", "\t")),
        ({"command": "ls; echo '== tax =='; head -90 tax.py"}, "tax.py\n== tax ==\n" + TEXT),
        ({"command": "cat > tax.py <<'END'\n" + TEXT + "END"}, ""),
        ({"path": "tax.py", "content": TEXT}, "written"),
        ("*** Begin Patch\n*** Add File: tax.py\n+" + "\n+".join(TAX) + "\n*** End Patch", "Done"),
    ],
)
def test_a_file_is_known_however_the_agent_saw_it(session, tool_input, output):
    session.call(tool_input, output)
    assert session.excerpts("tax.py") == WHOLE


def test_overlapping_reads_join_into_one_excerpt(session):
    session.read("tax.py", TAX[12:], first=13)
    session.run("sed -n '1,20p' tax.py", "\n".join(TAX[:20]))
    assert session.excerpts("tax.py") == WHOLE


def test_relative_and_absolute_paths_are_one_file(session):
    session.run("cat tax.py", TEXT, workdir="/shop")
    session.edit("/shop/tax.py", "TAX_RATE_2", "FLAT_RATE")
    assert session.excerpts("tax.py")[0][1] == TEXT.replace("TAX_RATE_2", "FLAT_RATE").splitlines()
    assert session.text().startswith("Relative paths start at /shop\n")


def test_an_edit_moves_the_line_numbers_below_it(session):
    session.read("tax.py", TAX[:5], first=1)
    session.read("tax.py", TAX[24:29], first=25)
    session.edit("tax.py", TAX[1], TAX[1] + "\n    audit(total)")
    assert [label for label, _ in session.excerpts("tax.py")] == ["lines 1-6", "lines 26-30"]


def test_line_numbers_are_left_out_after_an_edit_at_an_unknown_place(session):
    session.read("tax.py", TAX[24:29], first=25)
    session.edit("tax.py", TAX[1], TAX[1] + "\n    audit(total)")
    assert session.excerpts("tax.py") == [("part", TAX[24:29]), ("part", [TAX[1], "    audit(total)"])]


def test_a_patch_changes_the_place_after_its_landmark(session):
    session.read("tax.py", TAX)
    session.call(patch("tax.py", "@@ def tax_step_3(ledger):", "-    return 0", "+    return None"), "Done")
    assert session.excerpts("tax.py")[0][1] == [*TAX[:22], "    return None", *TAX[23:]]


def test_an_edit_that_failed_changes_nothing(session):
    session.read("tax.py", TAX)
    session.call({"file_path": "tax.py", "old_string": TAX[1], "new_string": "x"}, "no", failed=True)
    session.call(patch("tax.py", "@@", "-" + TAX[0], "+y"), "apply_patch verification failed: no such lines")
    assert session.excerpts("tax.py") == WHOLE


def test_a_later_read_replaces_what_someone_else_changed(session):
    session.read("tax.py", TAX)
    changed = [*TAX[6:8], "    if total > 100:", *TAX[9:11]]
    session.read("tax.py", changed, first=7)
    assert ("lines 7-11", changed) in session.excerpts("tax.py")
    assert session.text().count(TAX[7]) == 1


def test_text_after_a_harness_omission_is_not_joined_to_text_before_it(session):
    session.run("cat tax.py", "\n".join(TAX[:11]) + "\n  …90 tokens truncated…\n" + "\n".join(TAX[24:]))
    assert session.excerpts("tax.py") == [("lines 1-11", TAX[:11])]


def test_only_a_diff_of_the_working_tree_counts_as_the_file(session):
    header = "diff --git a/tax.py b/tax.py\n--- a/tax.py\n+++ b/tax.py\n"
    diff = f"{header}@@ -7,2 +7,2 @@\n {TAX[6]}\n-old\n+{TAX[7]}\n"
    session.run("git diff main..topic", diff)
    assert session.excerpts("tax.py") == []
    assert "=== tax.py in result of $ git diff main..topic [out0]" in session.text()
    session.run("git diff", diff)
    assert session.excerpts("tax.py") == [("lines 7-8", TAX[6:8])]


def test_lines_in_view_are_not_repeated(session):
    session.read("tax.py", TAX)
    recent = session.read("tax.py", TAX[12:18], first=13)
    assert session.excerpts("tax.py", in_view=[recent.output_handle]) == [
        ("lines 1-11", TAX[:11]),
        ("lines 19-35", TAX[18:]),
    ]


@pytest.mark.parametrize("seed", [*range(60), 605])
def test_excerpts_match_the_real_file_after_any_reads_and_edits(seed):
    chance, session, lines = random.Random(seed), Recording(), module("tax", 20)
    for step in range(25):
        start = chance.randrange(len(lines) - 6)
        span = lines[start : start + chance.randint(4, 30)]
        old = "\n".join(span[:6])
        new = [
            span[0],
            *(f"    added_in_step_{step}({n})" for n in range(chance.randint(0, 4))),
            span[:6][-1],
        ]
        action = chance.choice(["read", "sed", "edit", "patch"])
        if action == "read":
            session.read("tax.py", span, first=start + 1)
        elif action == "sed":
            session.run(f"sed -n '{start + 1},{start + len(span)}p' tax.py", "\n".join(span) + "\n")
        elif "\n".join(lines).count(old) == 1:
            if action == "edit":
                session.edit("tax.py", old, "\n".join(new))
            else:
                session.call(
                    patch("tax.py", "@@", *("-" + row for row in span[:6]), *("+" + row for row in new))
                )
            lines[start : start + len(span[:6])] = new
    excerpts = session.excerpts("tax.py")
    assert excerpts
    for label, excerpt in excerpts:
        assert "\n".join(excerpt) in "\n".join(lines)
        if label.startswith("lines"):
            first, last = map(int, label.split()[1].split("-"))
            assert excerpt == lines[first - 1 : last]
