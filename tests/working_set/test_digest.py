import pytest

from compactd_service.engine.digest import digest
from compactd_service.tokens import estimate

from .recording import module


def test_a_digest_tells_what_was_changed_what_failed_and_how_the_agent_left_it(session):
    session.read("/shop/src/fee.py", module("fee"))
    session.read("/shop/src/tax.py", module("tax"))
    session.edit("/shop/src/tax.py", "TAX_RATE_2", "FLAT_RATE")
    session.say("The rate was looked up twice, so I replaced it with the flat rate.")
    session.run("make lint")
    session.run("make check", "error", "Process exited with code 2")
    session.say("One test still fails.")
    assert digest(session.events, 300).split("\n") == [
        "Changed: src/tax.py",
        "Failed: $ make check",
        "Looked at: src/fee.py",
        "Ran: $ make lint",
        "Agent: The rate was looked up twice, so I replaced it with the flat rate.",
        "Agent, last: One test still fails.",
    ]


def test_a_small_digest_still_names_the_files_that_were_read(session):
    for n in range(3):
        session.read(f"src/part_{n}.py", module("part"))
    assert digest(session.events, 40) == "Looked at: src/part_0.py; src/part_1.py; src/part_2.py"


@pytest.mark.parametrize("remark", ["The totals now agree with the ledger. ", "合計は台帳と一致しています。"])
def test_a_digest_keeps_to_its_budget_in_any_script(session, remark):
    for n in range(50):
        session.edit(f"src/part_{n}.py", "a", "b")
        session.run(f"make part_{n}")
        session.say(remark * n)
    assert 150 <= estimate(digest(session.events, 300)) <= 315


def test_a_secret_in_a_command_stays_out_of_the_digest(session):
    secret = "ghp_" + "a1B2" * 9
    session.run(f"deploy --token {secret}")
    assert "deploy" in digest(session.events, 100)
    assert secret[4:12] not in digest(session.events, 100)
