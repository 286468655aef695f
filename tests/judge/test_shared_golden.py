"""Jobs that share one nested golden, each under its own `table.prefix`."""

import json

SUITE = """suites:
  - jobs: "perf-{gpu}"
    artifact: "**/metrics.json"
    golden: golden/perf.json
    table: {prefix: "{gpu}"}
comment: {plots: false}
"""


def peak(megabytes):
    return {"batch_1": {"peak_memory_mb": megabytes}}


def test_each_job_is_compared_and_refreshed_in_its_own_part(make_team):
    golden = json.dumps({"a100": peak(100), "h100": peak(200)})
    team = make_team({".mrbot.yml": SUITE, "golden/perf.json": golden})
    runs = {"perf-a100": json.dumps(peak(100)), "perf-h100": json.dumps(peak(250))}
    assert team.run(team.pipeline(runs)).statuses == {"perf-a100": "pass", "perf-h100": "fail"}
    team.say("/refresh-golden")
    team.poll()
    written = json.loads(team.mr.head.files["golden/perf.json"])
    assert written == {"a100": peak(100), "h100": peak(250)}
