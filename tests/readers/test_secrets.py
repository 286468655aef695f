"""No credential in a job's file reaches a golden or any output."""

import json
from pathlib import Path

import pytest

from bot import secrets
from bot.limits import Limits
from bot.readers import Document
from bot.readers.redaction import redacted
from tests.support import write

ONE, TWO = "madeUp0123456789abcdefghijklmnopqr", "madeUp9876543210abcdefghijklmnopqr"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ci:@@host/a", "https://REDACTED@host/a"),
        ("postgres://me:a/b@c@db:5432/x", "postgres://REDACTED@db:5432/x"),
        (f"https://{ONE}@host/a.git", "https://REDACTED@host/a.git"),
        ("https://s3/a?X-Amz-Date=2026&X-Amz-Signature=ab12", "https://s3/a?REDACTED"),
        ("serve --api-key abc --port 80", "serve --api-key REDACTED --port 80"),
        ("model=gpt,api_key=abc,n=2", "model=gpt,api_key=REDACTED,n=2"),
        ("Namespace(hf_token='a b', lr=1)", "Namespace(hf_token='REDACTED', lr=1)"),
        ("-H 'Authorization: Basic YTpi'", "-H 'Authorization: Basic REDACTED'"),
        *((f"a {start}{ONE} b", "a REDACTED b") for start in ("glpat-", "hf_", "sk-", "ghp_")),
        ("AKIA" + "A1" * 8, "REDACTED"),
        ("eyJ" + "abcdefghi.abcdef.abc-def", "REDACTED"),
    ],
)
def test_a_credential_is_known_in_text(text, shown):
    assert secrets.hide(text) == secrets.hide(shown) == shown


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_tokens", "128"),
        ("tokenizer", "meta-llama/Llama-3.1-8B-Instruct"),
        ("eos_token", "endoftext"),
        ("time_per_output_token", "12.5 msec"),
        ("use_auth_token", "True"),
        ("PASSWORD", "0.93"),
        ("token", "something"),
        ("generated_text", "She told him her secret: nothing."),
        ("sort_key", "validation_loss"),
        ("model", "hf_distil_whisper_large_v3_english"),
        ("model", "sk-learn-random-forest-classifier"),
        ("image", "docker://pytorch:25.01@sha256:0123abcd"),
        ("url", "http://host:8000/@me?page=2"),
        ("command", "train --max-tokens 128 --tokenizer gpt2 --use-auth-token --lr 1"),
    ],
)
def test_an_ordinary_setting_stays(name, value):
    assert secrets.hide_value(name, value) == value


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


FILES = {
    "args.json": '{"accuracy": 0.5, "args": {"model": "bert", "hfToken": "@@"}}',
    "wrapped.json": '{"accuracy": 0.5, "wandb_api_key": {"value": "@@"}}',
    "listed.json": '{"accuracy": 0.5, "env": [{"name": "HF_TOKEN", "value": "@@"}]}',
    "escaped.json": r'{"accuracy": 0.5, "uri": "https:\/\/ci:@@@host"}',
    "quoted.json": r'{"accuracy": 0.5, "args": "{\"password\": \"@@\"}"}',
    "remarks.json": '{"accuracy": 0.5, "notes": "@@", "argv": ["-p", "@@"]}',
    "rows.json": '{"https://a:@@@host": {"accuracy": 0.5}, "https://b:@@@host": {"accuracy": 0.7}}',
    "comment.json": '// run --api-key @@\n{"accuracy": 0.5}',
    "state.json": '{"log_history": [{"step": 1, "accuracy": 0.5}], "hub_token": "@@"}',
    "series.json": '{"accuracy": {"values": {"1": 0.5}}, "secret": "@@"}',
    "steps.jsonl": lines(
        *({"step": n, "accuracy": 0.5, "argv": ["--api-key", "@@"]} for n in (1, 2))
    ),
    "column.csv": "API key,model,accuracy\n@@,bert,0.5\n@@,gpt,0.7\n",
    "names.csv": 'target,accuracy\nhttps://ci:@@@a,0.5\n"run --token ""@@"", twice",0.7\n',
    "table.md": "| model | password | accuracy |\n|---|---|---|\n| bert | @@ | 0.5 |\n",
}


@pytest.mark.parametrize("name", FILES)
def test_a_first_golden_holds_none_and_the_next_job_passes(mrbot, name):
    Path("g").mkdir()
    write("r", {name: FILES[name].replace("@@", ONE)})
    write("g", {name: ""})
    results = [mrbot("compare", f"g/{name}", f"r/{name}", "--update")]
    write("r", {name: FILES[name].replace("@@", TWO)})
    results += [mrbot("compare", f"g/{name}", f"r/{name}", "--format", "json")]
    results += [mrbot("extract", f"r/{name}", *more) for more in ([], ["--explain"])]
    assert [result.code for result in results] == [0] * 4
    assert {metric["status"] for metric in results[1].check()["metrics"]} == {"identical"}
    golden = Path("g", name).read_text()
    assert "0.5" in golden and ("0.7" in golden) == ("0.7" in FILES[name])
    printed = "".join(result.out + result.err for result in results)
    assert "madeUp" not in golden + printed and "The setting" not in printed


def test_a_new_row_and_a_changed_setting_bring_none(mrbot):
    header = "model,uri,secret,accuracy\n"
    rows = f"bert,https://ci:{ONE}@b,{ONE},0.5\ngpt,https://b,{ONE},0.7\n"
    write(".", {"g.csv": header + "bert,https://a,,0.9\n", "r.csv": header + rows})
    result = mrbot("compare", "g.csv", "r.csv", "--update")
    assert ONE not in result.out + result.err
    assert Path("g.csv").read_text() == header + rows.replace("ci:", "").replace(ONE, "REDACTED")


def test_an_error_quotes_none(mrbot):
    write(".", {"r.csv": f"step,metric,value\n1,loss,1\n1,accuracy,0.5\n1,hf_token,{ONE}\n"})
    result = mrbot("extract", "r.csv")
    assert result.code == 3 and "holds `REDACTED`" in result.err


KEY = "3f9a" * 10


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"loss": 3, "config": {"api_keys": {"wandb": KEY}}}),
        json.dumps({"loss": 3, "wandb": {"key": KEY}}),
        json.dumps({"loss": 3, "db_pass": KEY[:12], "setup": f"wandb login {KEY}"}),
        f"name,value\nwandb_api_key,{KEY}\nloss,2.0\n",
        f"metric,result\nloss,2.0\nwandb_api_key,{KEY}\n",
    ],
)
def test_a_credential_is_known_by_what_stands_above_or_before_it(text):
    assert KEY[:12] not in redacted(Document("run", text.encode(), Limits())).text


@pytest.mark.parametrize(
    "text",
    [
        "model_key,latency_ms\nMeta-Llama-3-8B-Instruct,10\n",
        json.dumps({"loss": 1, "forward_pass": "flash_attention_2_varlen"}),
        json.dumps([{"name": "hash_password", "value": 1234567, "unit": "ns"}]),
    ],
)
def test_a_name_or_a_measurement_is_no_credential(text):
    assert redacted(Document("run", text.encode(), Limits())).text == text
