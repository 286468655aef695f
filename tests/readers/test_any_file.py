"""Names, units, `select` and `--explain`, in a file of no known tool."""

import json
from pathlib import Path

import pytest

from bot.model import default_rule
from tests.support import values_in, write

NAMES = {
    "higher": "top1 val/top-5 mAP mAP50-95 mIoU IoU precision recall exact_match pass@1"
    " auroc rewards/mean BinaryAUROC MulticlassF1Score epoch_mean_io_u bbox/AP Prec@1 squad_em"
    " training_r2_score explained_variance valid/mAP coco/AR PCK"
    " speedup success_rate rollout/ep_rew_mean BLEU4 train_acc_step"
    " accuracy_at_min_loss recall_at_latency regression_accuracy",
    "lower": "wer val_mse mae rmse error_rate top1_error dice_loss reward_model_memory loss_iou"
    " packet_loss graph_breaks"
    " valMAE mean_absolute_percentage_error logloss false_negative_rate"
    " peak_memory_at_max_throughput",
    "none": "ms_ssim free_gpu_memory accuracy_drop time_series_mse losses/accuracy"
    " duration_mae accuracy_over_time device_map mixed_precision neg_log_loss 1-ssim loss/f1"
    " rewards/rejected top5_errors dice_distance steps_to_accuracy grad_acc_steps feature_map_size"
    " mae_seconds mse_time_series mrr_ms_marco accuracy/time_qa accuracy/memory gpu_memory_left"
    " errors_per_second latency_slo_attainment throughput_peak_memory recall_at_5_drop",
}


@pytest.mark.parametrize(
    ("name", "direction"), [(name, way) for way, names in NAMES.items() for name in names.split()]
)
def test_a_name_says_which_way_is_better(name, direction):
    assert (default_rule(name).direction, default_rule(name).gate) == (direction, True)


TIMERS = (
    "timing_s/reward reward_time time_to_accuracy map_ms accuracy_eval_time_s fid_time"
    " loss_time step_times lat_max compute_score_time latency_at_100_qps"
)


@pytest.mark.parametrize("name", TIMERS.split())
def test_a_timer_stays_a_timer(name):
    assert default_rule(name).kind == "time"


@pytest.mark.parametrize(
    ("name", "config", "code"),
    [
        ("eval_mem_cpu_peaked_delta", None, 0),
        ("peak_memory_bytes", None, 0),
        ("peak_memory_bytes", "metrics: {peak_memory_bytes: {rtol: 0}}", 1),
        ("peak_memory", None, 1),
        ("allocated_bytes_gb", None, 1),
        ("memoryMegaBytes", None, 1),
    ],
)
def test_a_page_of_memory_is_no_regression_if_it_is_in_bytes(compare, name, config, code):
    assert compare(json.dumps({name: 0}), json.dumps({name: 4096}), config=config).code == code


WITH_UNIT = [
    '[{"name": "decode", "unit": "%s", "value": %s}, {"name": "b", "unit": "ms", "value": 1}]',
    '{"decode": {"unit": "%s", "value": %s}}',
    "name,time_unit,cpu_time,count\ndecode,%s,%s,7\n",
    "step,unit,latency\n9,%s,%s\n",
]
GATE = 'metrics: {"*": {gate: true}}'


@pytest.mark.parametrize("template", WITH_UNIT)
@pytest.mark.parametrize(("run", "code"), [(("ms", 0.002), 0), (("ms", 2), 1), (("cycles", 2), 3)])
def test_a_unit_is_converted_or_refused(compare, template, run, code):
    assert compare(template % ("us", 2), template % run, config=GATE).code == code


@pytest.mark.parametrize("template", WITH_UNIT)
def test_a_refresh_writes_in_the_goldens_unit(compare, template):
    compare(template % ("us", 2), template % ("ms", 0.007), "--update", config=GATE)
    assert Path("golden.json").read_text() == template % ("us", 7)


def test_a_golden_of_another_format_keeps_the_unit(compare):
    compare("", WITH_UNIT[2] % ("us", 2), "--update", config=GATE)
    assert compare(Path("golden.json").read_text(), WITH_UNIT[2] % ("ms", 2)).code == 1


SELECT = "suites: [{jobs: t, artifact: run.json, golden: golden.json, select: out.v1.2}]"


def result(score, load=1):
    return json.dumps({"machine": {"load": load}, "out": {"v1.2": {"accuracy": score}}})


def test_a_first_golden_holds_only_the_selected_part(compare):
    compare("", result(0.8), "--update", config=SELECT)
    golden = Path("golden.json").read_text()
    assert values_in(golden).keys() == {"accuracy"}
    assert [compare(golden, result(score, 9)).code for score in (0.8, 0.4)] == [0, 1]


@pytest.mark.parametrize("golden", [result(0.8), '{"accuracy": 0.8}'])
def test_a_golden_is_refreshed_with_or_without_the_selected_part(compare, golden):
    compare(golden, result(0.4, 9), "--update", config=SELECT)
    assert Path("golden.json").read_text() == golden.replace("0.8", "0.4")


def test_a_run_without_the_selected_part_is_an_error(compare):
    assert "`select`" in compare(result(0.8), '{"accuracy": 0.8}', config=SELECT).check()["problem"]


def test_lists_of_text_are_no_metrics():
    text = '{"pad": ["<|pad|>", "151669"], "bos": [null, "None"], "f1": 1}'
    assert values_in(text)["f1"] == {"": 1}


def test_a_clock_in_text_names_no_row():
    assert values_in("took,loss\n0:00:05,3\n0:00:09,2\n") == {"loss": {1: 3, 2: 2}}


def test_explain_gives_each_rule_its_origin_and_says_what_is_left_out(mrbot):
    table = "step,epoch,loss,val_acc\n1,0,2.5,\n"
    write(".", {"run.csv": table, ".mrbot.yml": 'metrics: {"l*": {rtol: 1%}}'})
    assert mrbot("extract", "run.csv", "--explain").out.splitlines()[2:] == [
        "loss (1 step)",
        "  gates; lower is better; rtol 1%; each step",
        "  rtol: from the rule `l*`",
        "  the rest: from its name, which says a loss",
        "",
        "Left out",
        "  `step`: it is the step",
        "  `epoch`: it says when, not how well",
        "  `val_acc`: it has no number at all; have the job log one,"
        " or give it the rule `ignore: true`",
    ]


@pytest.mark.parametrize(
    ("template", "code"),
    [
        ('{"timeUnit": "UNIT", "time": 2}', 1),
        ('{"time_unit": "UNIT", "latency": 2}', 1),
        ('{"a": {"unit": "UNIT", "value": [2, 2]}, "b": {"loss": 1}}', 1),
        ('{"time_unit": "UNIT", "mean": 2}', 3),
        ('{"unit": "UNIT", "total": 0, "results": {"decode": {"value": 2}}}', 3),
        ('{"unit": "UNIT", "results": [{"name": "a", "mean": 2}, {"name": "b", "mean": 2}]}', 3),
    ],
)
def test_a_changed_unit_never_passes_wherever_it_stands(compare, template, code):
    golden, run = (template.replace("UNIT", unit) for unit in ("us", "ms"))
    assert compare(golden, run, config='metrics: {"*": {gate: true}}').code == code
