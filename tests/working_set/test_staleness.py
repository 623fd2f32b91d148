import pytest

from .recording import module

TAX = module("tax")
WHOLE = [(f"lines 1-{len(TAX)}", TAX)]


@pytest.fixture
def session(session):
    session.run("cat src/tax.py", "\n".join(TAX), workdir="/shop")
    return session


@pytest.mark.parametrize(
    "command",
    [
        "sed -i 's/a/b/' src/tax.py",
        "cd /shop/src && perl -pi -e 's/a/b/' *.py",
        "sed -i 's/a/b/' tax.py",
        "find . -name '*.py' | xargs sed -i 's/a/b/'",
        "for f in src/*; do sed -i '' 's/a/b/' \"$f\"; done",
        "echo 'x = 1' >> src/tax.py",
        "cat > src/tax.py <<END\nrate = $RATE\nEND",
        "generate | tee src/tax.py",
        "cp /backup/tax.py src",
        "mv src lib",
        "rm -rf /shop/src",
        "python - <<'END'\nopen('src/tax.py', 'w').write('')\nEND",
        "git checkout -- src/tax.py",
        "git checkout other",
        "git -C /shop reset --hard",
        "git stash",
        "patch -p1 < fix.diff",
    ],
)
def test_text_that_a_command_may_have_changed_is_dropped(session, command):
    session.run(command)
    assert TAX[1] not in session.text()


@pytest.mark.parametrize(
    "command",
    [
        "pytest src/tax.py > /dev/null 2>&1",
        "grep -i 'a > b' src/tax.py",
        "sed -i 's/a/b/' src/other.py",
        "cp src/tax.py /backup/copy.py",
        "ruff format --check src",
        "git checkout -b topic",
        "git commit -m 'rm src/tax.py; git stash'",
        "git stash && pytest; git stash pop",
    ],
)
def test_text_that_a_command_left_alone_is_kept(session, command):
    session.run(command)
    assert session.excerpts("src/tax.py") == WHOLE


def test_an_edit_that_cannot_be_followed_drops_the_file(session):
    session.call({"command": "insert", "path": "/shop/src/tax.py", "insert_line": 3, "new_str": "x"})
    assert session.excerpts("src/tax.py") == []


def test_a_formatter_is_named_in_place_of_line_numbers_until_the_file_is_read_again(session):
    session.run("ruff format src/tax.py")
    assert session.excerpts("src/tax.py (as seen before ruff format ran)") == [("part", TAX)]
    session.read("/shop/src/tax.py", TAX)
    assert session.excerpts("src/tax.py") == WHOLE


def test_a_merge_drops_the_files_that_it_names_and_casts_doubt_on_the_rest(session):
    session.read("/shop/src/fee.py", module("fee"))
    session.run("git pull", "Fast-forward\n src/fee.py | 2 +-\n 1 file changed\n")
    assert session.excerpts("src/fee.py") == []
    assert session.excerpts("src/tax.py (as seen before git pull ran)") == [("part", TAX)]


def test_each_branch_keeps_its_own_version(session):
    title = "src/tax.py (as seen before git checkout ran)"
    session.run("git status", "On branch main\n")
    session.run("git checkout -b topic")
    session.edit("/shop/src/tax.py", "TAX_RATE_2", "FLAT_RATE")
    session.run("git checkout main")
    assert session.excerpts(title)[0][1] == TAX
    session.run("git checkout topic")
    assert "        return total * FLAT_RATE" in session.excerpts(title)[0][1]


def test_search_hits_in_a_file_that_has_changed_since_are_dropped(session):
    session.run("grep -rn RATE_2 src", f"src/tax.py:16:{TAX[15]}\n")
    assert f"src/tax.py:16:{TAX[15]}" in session.text()
    session.edit("/shop/src/tax.py", "TAX_RATE_2", "FLAT_RATE")
    assert TAX[15] not in session.text()


def test_only_the_latest_answer_to_the_same_call_is_carried(session):
    session.call({"order": "A-1001"}, '{"order": "A-1001", "status": "awaiting payment"}')
    session.call({"order": "A-1001"}, '{"order": "A-1001", "status": "on its way"}')
    assert "on its way" in session.text()
    assert "awaiting payment" not in session.text()
