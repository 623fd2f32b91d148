KEY = "key-of-the-operator"
SUMMARY = "Topic: the parser\nDone:\n- fixed the off-by-one in parse.py"


def transcript(steps):
    return "\n".join(
        f"step {step}: the agent ran the parser's tests and read their output" for step in range(steps)
    )
