"""Nothing expires unless the operator asks, and then whole sessions do."""

from compactd import Client
from compactd.connection import connect
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_service.store import keys
from tests.conversations import Conversation
from tests.waiting import eventually

YEAR = 365 * 86_400


def test_only_a_retention_removes_sessions_and_it_counts_from_last_use(redis_url):
    talk = Conversation().say("Begin.").work(2)
    with connect(redis_url) as redis, Client(redis_url) as client:
        with in_background(Replica(redis_url)):
            for name in ("idle", "resumed"):
                talk.call(client.session(name))
                redis.zincrby(keys.SESSIONS_BY_USE, -YEAR, f"default:{name}")
        with in_background(Replica(redis_url)):
            eventually(lambda: redis.hlen(keys.MEMBERS), "housekeeping")
            assert redis.ttl(keys.SESSION_PREFIX + "default:idle") == -1
            talk.step().call(client.session("resumed"))
        with in_background(Replica(redis_url, retention=YEAR / 2)):
            eventually(
                lambda: not redis.exists(keys.SESSION_PREFIX + "default:idle"), "the idle session to go"
            )
            with Client(redis_url) as stranger:
                assert stranger.session("resumed").history() == talk.messages
        for index in (keys.SESSIONS_BY_USE, keys.SESSIONS_BY_NAME):
            assert redis.zrange(index, 0, -1) == [b"default:resumed"]
