import json

from compactd_ops.demo.agent import CodingAgent

HAIKU = "anthropic:claude-haiku-5-5"
SUMMARY = "Topic: limits\nDone: raised the limits, says the summarizer."


def agent_after(rounds, seed=0):
    agent = CodingAgent(seed)
    for _ in range(rounds):
        agent.step()
    return agent


def write(path, *requests):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))
    return path


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def contents(redis):
    return {key: redis.hgetall(key) for key in redis.keys("compactd:session:*")}
