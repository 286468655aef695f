"""`report.html` and the demo's page, in Chromium."""

import json
import math
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from bot.text import one_line
from tests.programs import chromium
from tests.support import (
    CONFIG,
    LOSS,
    MRBOT,
    PEAK,
    STEPS,
    TIME,
    curves,
    need,
    series,
    training,
    values_in,
    write,
)

NASTY = "<img src=x onerror=alert(1)> it's.json"
JOB, METRIC, STATUS, CHANGE = 2, 3, 4, 6


@pytest.fixture(scope="module")
def driver():
    need(shutil.which("chromedriver"), "no browser: apt-get install chromium chromium-driver")
    with chromium() as driver:
        driver.implicitly_wait(20)
        yield driver


@pytest.fixture
def browser(driver):
    yield driver
    driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    set_theme(driver, "light")


@pytest.fixture
def show(browser, mrbot):
    """Open the page in `out`, after comparing the runs with the goldens if any are given."""

    def show(goldens=None, runs=None, address=""):
        if goldens:
            mrbot("compare", write("g", goldens), write("r", runs), "--output", "out")
        browser.get("about:blank")
        browser.get(Path("out/report.html").absolute().as_uri() + address)
        return browser

    browser.get_log("browser")
    yield show
    assert browser.get_log("browser") == []


@pytest.fixture
def page(show):
    runs = {
        "a.json": series(curves(memory=1.08) | {"</script><b>": {1: 1}}),
        "b.json": training(loss=1.5),
        NASTY: training(memory=1.2),
    }
    return show(dict.fromkeys(runs, training()), runs)


def find(browser, selector):
    return browser.find_element("css selector", selector)


def column(browser, number):
    cells = f"#rows td:nth-child({number})"
    return browser.execute_script(
        f"return [...document.querySelectorAll('{cells}')].map(c => c.textContent)"
    )


def row(browser, job, metric):
    names = list(zip(column(browser, JOB), column(browser, METRIC), strict=True))
    return browser.find_elements("css selector", "#rows tr:not(.chart)")[names.index((job, metric))]


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def tick(browser, job, metric):
    find(row(browser, job, metric), "input").send_keys(Keys.SPACE)


def open_chart(browser, job, metric):
    find(row(browser, job, metric), "button").send_keys(Keys.ENTER)
    return browser.execute_script("return [...charts.values()].at(-1).data")


def until(browser, condition):
    WebDriverWait(browser, 20, poll_frequency=0.02).until(lambda _: condition())


def set_theme(browser, theme):
    features = [{"name": "prefers-color-scheme", "value": theme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def copied(browser, button):
    """Press a Copy button, and return what pasting then gives."""
    button.send_keys(Keys.ENTER)
    until(browser, lambda: button.text == "Copied")
    area = browser.execute_script("return document.body.appendChild(element('textarea'))")
    area.send_keys(Keys.CONTROL, "v")
    return area.get_property("value")


def test_names_stay_text_and_nothing_is_fetched(page):
    assert NASTY in column(page, JOB) and "</script><b>" in column(page, METRIC)
    outside = "performance.getEntriesByType('resource').length + document.images.length"
    assert page.execute_script(f"return {outside}") == 0


def test_the_page_opens_on_what_needs_a_look(page):
    assert column(page, METRIC) == [LOSS, PEAK, PEAK, "</script><b>"]
    find(page, "#everything").click()
    until(page, lambda: find(page, "#count").text == "10 of 10 rows")


def test_what_was_not_checked_is_named(show):
    page = show({"a.json": training(), "b.json": training()}, {"a.json": training()})
    assert "b.json" in find(page, "body").text
    assert "match their goldens" not in find(page, "h1").text


def test_filters_and_sorting_survive_a_reload_and_back(page):
    Select(find(page, "#status")).select_by_value("metric: failed")
    find(page, "[data-sort=ratio]").click()
    find(page, "#metric").send_keys("MEM")
    page.refresh()
    assert column(page, CHANGE) == ["+8.0%", "+20.0%"]
    assert find(page, "#metric").get_property("value") == "MEM"
    page.back()
    until(page, lambda: column(page, CHANGE) == ["+8.0%", "+20.0%", "+50.0%"])
    page.back()
    until(page, lambda: column(page, CHANGE) == ["+50.0%", "+20.0%", "+8.0%"])


@pytest.mark.parametrize(
    ("address", "jobs"),
    [
        ("#job=b?js", ["b.json"]),
        ("#job=src*alert*", [NASTY]),
        ("#status=worse", [NASTY, "a.json", "b.json"]),
        ("#job=*it's*", [NASTY]),
        ("#job=(1)", [NASTY]),
        ("#metric=mem*bytes&least=20", [NASTY]),
        ("#status=gone&finding=99&sort=check&least=x", [NASTY, "a.json", "b.json"]),
    ],
)
def test_filters_take_globs_and_a_least_change(page, show, address, jobs):
    assert sorted(set(column(show(address=address), JOB))) == jobs


def test_a_least_change_does_not_hide_a_broken_run(show):
    page = show({"a.json": training()}, {"a.json": training(steps=STEPS[:5])}, "#least=1")
    assert LOSS in column(page, METRIC)


def test_a_chart_shows_large_numbers_whole_on_hover(page):
    open_chart(page, "a.json", PEAK)
    ActionChains(page).move_to_element(find(page, ".u-over")).perform()
    expected = "step 25 · golden 2,147,483,648 bytes · run 2,319,282,340 bytes"
    until(page, lambda: find(page, ".readout").text.startswith(expected))


def test_an_axis_has_room_for_large_numbers(show):
    golden, run = (series({"count": {1: 123456789012, 2: last}}) for last in (123456789112, 1e12))
    page = show({"a.json": golden}, {"a.json": run})
    open_chart(page, "a.json", "count")
    axis = "[...charts.values()][0].plots[0].axes[1]"
    until(
        page, lambda: "1,000,000,000,000" in (page.execute_script(f"return {axis}._values") or "")
    )
    assert page.execute_script(f"return {axis}._size > widest({axis}._values)")


@pytest.mark.parametrize(
    ("tail", "words"),
    [({}, "not in the run"), (dict.fromkeys(STEPS, math.nan), "no finite number")],
)
@pytest.mark.parametrize("sound", [1, 5])
def test_a_run_that_died_is_drawn_against_the_whole_golden(show, tail, words, sound):
    run = curves() | {LOSS: tail | curves(steps=STEPS[:sound])[LOSS]}
    page = show({"a.json": training()}, {"a.json": series(run)})
    chart = open_chart(page, "a.json", LOSS)
    assert chart["steps"] == STEPS
    assert chart["actual"][sound:] == [None] * (len(STEPS) - sound)
    press(page, Keys.TAB, Keys.END)
    assert find(page, ".readout").text == f"step 50 · golden 5 · run: {words}"


def test_thinning_keeps_where_a_run_diverges_and_a_lone_spike(show):
    golden = dict.fromkeys(range(1, 20001), 2.0)
    run = {step: 2 + max(0, step - 7002) / 99999 for step in golden} | {9001: 1.91}
    page = show({"a.json": series({LOSS: golden})}, {"a.json": series({LOSS: run})})
    chart = open_chart(page, "a.json", LOSS)
    assert chart["marks"] == [[7004, "first differs"], [17002, "first past the tolerance"]]
    assert {1, 7003, 7004, 9001, 17001, 17002, 20000} <= set(chart["steps"])
    assert len(chart["steps"]) < 1000
    assert chart["steps"][chart["missed"][0]] == 17002
    assert set(chart["above"]) == {2.1}


@pytest.mark.parametrize("value", [0, 1e-200, 1e40, 1e299])
def test_a_chart_of_extreme_numbers_is_drawn(show, value):
    golden, run = (series({LOSS: {1: value, 2: last}}) for last in (value, value * (1 + 1e-15)))
    page = show({"a.json": golden}, {"a.json": run})
    open_chart(page, "a.json", LOSS)
    assert find(page, "canvas").is_displayed()


def test_an_open_chart_follows_the_theme_and_the_width(page):
    def colour_of_axis():
        return page.execute_script("return [...charts.values()][0].plots[0].axes[0].stroke()")

    open_chart(page, "b.json", LOSS)
    tick(page, "b.json", LOSS)
    assert colour_of_axis() == "#222"
    set_theme(page, "dark")
    until(page, lambda: colour_of_axis() == "#e6e6e6")
    phone = {"width": 390, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    until(page, lambda: page.execute_script("return document.documentElement.scrollWidth") == 390)
    assert page.execute_script("return byId('copy').getBoundingClientRect().bottom") <= 700


def test_the_keyboard_leads_from_a_tick_box_to_copy_and_back(page):
    tick(page, "b.json", LOSS)
    box = page.switch_to.active_element
    press(page, Keys.ENTER)
    assert page.switch_to.active_element == find(page, "#copy")
    press(page, Keys.ESCAPE)
    assert page.switch_to.active_element == box


def test_ticked_rows_that_the_filters_hide_are_counted(page):
    find(page, "#all").click()
    find(page, "#job").send_keys("b.json")
    assert find(page, "#ticked").text == "4 rows ticked, of which the filters hide 3."


def test_the_copied_command_rewrites_the_ticked_rows_and_no_other(show, mrbot):
    names, moved = ["a.json", "b*.json", NASTY], {"loss": 1.5, "time": 1.01, "memory": 1.2}
    runs = dict.fromkeys([*names, "bb.json"], training(**moved))
    page = show(dict.fromkeys(runs, training()), runs, "#status=all")
    for name, metric in zip(names, [LOSS, TIME, PEAK], strict=True):
        tick(page, name, metric)
    assert mrbot(*shlex.split(copied(page, find(page, "#copy")))[1:]).code == 0
    assert {name: values_in(Path("g", name).read_bytes()) for name in runs} == {
        "a.json": curves(loss=1.5),
        "b*.json": curves(time=1.01),
        NASTY: curves(memory=1.2),
        "bb.json": curves(),
    }


def test_the_command_takes_one_row_of_a_table(show, mrbot):
    golden, run = "model,latency_ms\nx,10\ny,10\n", "model,latency_ms\nx,20\ny,30\n"
    page = show({"t.csv": golden}, {"t.csv": run})
    tick(page, "t.csv", column(page, METRIC)[0])
    assert mrbot(*shlex.split(find(page, "#command").text)[1:]).code == 0
    assert Path("g/t.csv").read_text() == "model,latency_ms\nx,10\ny,30\n"


@pytest.mark.parametrize("name", ["a=b", "it\u2019s \u201cso\u201d", "a\nb\u00a0c", "`a` <b> \\"])
def test_the_command_works_as_a_comment(show, make_team, name):
    golden, run = (series({name: {1: value}, "other": {1: value}}) for value in (1, 2))
    team = make_team({"golden/train-a.json": golden})
    team.run(team.pipeline({"train-a": run}), "--output", "out")
    page = show()
    tick(page, "train-a", one_line(name))
    team.say(find(page, "#command").get_property("textContent"))
    team.poll()
    assert team.golden() == {name: {1: 2}, "other": {1: 1}}


def test_a_regression_says_what_it_takes_and_is_given_a_reason(show, make_team):
    team = make_team({".mrbot.yml": CONFIG + "refresh: {regressions: {reason: true}}\n"})
    team.run(team.pipeline({"train-a": training(loss=1.5)}), "--output", "out")
    page = show()
    tick(page, "train-a", LOSS)
    assert "reason" in find(page, "#caution").text
    find(page, "#reason").send_keys("it's the team\u2019s new data")
    team.say(find(page, "#command").text)
    team.poll()
    assert team.golden() == curves(loss=1.5)
    assert "it's the team's new data" in team.mr.head.message


def test_a_row_of_a_broken_run_says_that_it_cannot_be_refreshed(show):
    run = curves(memory=1.2)
    run[LOSS][50] = math.nan
    page = show({"a.json": training()}, {"a.json": series(run)})
    assert "Cannot be refreshed: the run has NaN" in row(page, "a.json", LOSS).text
    assert "Cannot be refreshed, as above" in row(page, "a.json", PEAK).text
    assert page.execute_script("return byId('rows').querySelectorAll('input').length") == 0


def test_ticking_jobs_that_disagree_about_one_golden_is_warned_of(show, make_team):
    team = make_team({".mrbot.yml": CONFIG.replace("{job}", "train-a")})
    runs = {"train-a": training(memory=1.1), "train-b": training(memory=1.2)}
    team.run(team.pipeline(runs), "--output", "out")
    page = show()
    tick(page, "train-a", PEAK)
    assert "disagree" not in find(page, "#caution").text
    tick(page, "train-b", PEAK)
    assert "share golden/train-a.json and disagree" in find(page, "#caution").text


def test_a_finding_leads_to_its_rows_and_gives_its_command(show, mrbot):
    runs = {"a.json": training(loss=1.5), "b.json": training(steps=STEPS[:5])}
    page = show(dict.fromkeys(runs, training()), runs)
    findings = json.loads(Path("out/report.json").read_text())["findings"]
    find(page, ".finding.regression a").send_keys(Keys.ENTER)
    until(page, lambda: column(page, JOB) == ["a.json"])
    assert copied(page, find(page, ".finding.regression button")) == findings[1]["command"]


def test_after_a_refresh_an_accepted_leak_comes_first(show, team):
    leaking = series(curves() | {PEAK: {step: 2.0**31 + step * 2**22 for step in STEPS}})
    runs = {"train-a": leaking, "train-b": training(time=1.01)}
    team.run(team.pipeline(runs))
    team.say("/refresh-golden")
    team.poll()
    team.run(team.pipeline(runs), "--output", "out")
    page = show()
    assert "leak of 4 MiB a step" in find(page, ".card").text
    assert column(page, STATUS) == ["golden: leak"]
    open_chart(page, "golden/train-a.json", PEAK)
    assert find(page, ".legend .run").text == "after"


def test_of_1500_jobs_only_a_page_of_rows_is_drawn(show):
    files = {f"{i}.json": training() for i in range(1500)}
    page = show(files, files)
    assert (find(page, "#count").text, len(column(page, JOB))) == ("4,500 of 4,500 rows", 200)


def test_in_the_demo_a_typed_command_gets_the_real_bots_answer(browser):
    with subprocess.Popen([*MRBOT, "demo", "--serve"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            browser.get(next(word for word in demo.stdout.readline().split() if "://" in word))
            assert "6 failed" in find(browser, "article").text
            assert (
                browser.execute_script(
                    "return [...document.images].filter(i => i.naturalWidth).length"
                )
                > 0
            )
            find(browser, "textarea").send_keys("<b>bold</b>\n\n/refresh-golden")
            find(browser, "form button").click()
            assert "Refreshed 7 golden files" in find(browser, "article.reply").text
            assert "7 passed" in find(browser, "article").text
            assert "<b>bold</b>" in find(browser, "body").text
            find(browser, "a[href='/issue']").click()
            assert "Batch the chat requests" in find(browser, "article").text
        finally:
            demo.kill()
