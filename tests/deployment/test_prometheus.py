import json
import re
import subprocess
from pathlib import Path

import pytest

from compactd import Client
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_workers.worker import Worker
from tests.dashboard.helpers import converse, visiting

RULES = Path(__file__).parents[2] / "ops" / "alerts.yaml"


def promtool(*arguments, text=None):
    ran = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, timeout=60)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_promtool_accepts_the_metrics_and_the_rules_that_read_them(redis_url):
    with in_background(Replica(redis_url), Worker(redis_url)), Client(redis_url) as client:
        converse(client, "ticket-42", namespace="acme")[0].wait()
    with visiting(redis_url) as visitor:
        metrics = visitor.send("/metrics").text
    promtool("check", "metrics", text=metrics)
    promtool("check", "rules", RULES)
    assert "compactd_call_seconds_count 8.0" in metrics
    assert not re.search("ticket-42|acme", metrics)
    assert set(re.findall(r"compactd_\w+", RULES.read_text())) <= set(
        re.findall(r"^\w+", metrics, re.MULTILINE)
    )


@pytest.mark.parametrize(
    ("alerts", "series"),
    [
        ([], {"compactd_redis_used_bytes": "90x90", "compactd_redis_max_bytes": "0x90"}),
        (["RedisNearlyFull"], {"compactd_redis_used_bytes": "90x90", "compactd_redis_max_bytes": "100x90"}),
        (["NoReplica"], {'compactd_members{role="replica",state="alive"}': "0x90"}),
        (
            ["WorkersBehind"],
            {
                'compactd_queue_oldest_seconds{queue="live"}': "99x90",
                'compactd_queue_paused{queue="live"}': "0x90",
            },
        ),
        (
            ["SummariesFail"],
            {f'compactd_job_attempts_total{{outcome="{name}"}}': "0+1x90" for name in ("failed", "done")},
        ),
        (
            ["RequestsFail"],
            {"compactd_requests_failed_total": "0+5x90", "compactd_call_seconds_count": "0+99x90"},
        ),
    ],
)
def test_alerts_fire_when_they_should(alerts, series, tmp_path):
    series = {'up{job="compactd"}': "1x90", **series}
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "30m",
        "exp_samples": [{"labels": f'{{alertname="Compactd{name}"}}', "value": 1} for name in alerts],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    (tmp_path / "case.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yaml")
