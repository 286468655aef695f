"""`report.html` and the demo's page, in Chromium."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.ui import Select

from tests.programs import chromium
from tests.support import LOSS, MRBOT, PEAK, curves, need, series, training, values_in, write

NASTY = "<img src=x onerror=alert(1)> it's.json"


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromedriver"), "no browser: apt-get install chromium chromium-driver")
    with chromium() as driver:
        driver.implicitly_wait(20)
        yield driver


def find(browser, selector):
    return browser.find_element("css selector", selector)


def column(browser, number):
    cells = f"#rows td:nth-child({number})"
    return browser.execute_script(
        f"return [...document.querySelectorAll('{cells}')].map(c => c.textContent)"
    )


@pytest.fixture
def page(browser, mrbot):
    runs = {
        "a.json": training(memory=1.08),
        "b.json": training(loss=1.5),
        NASTY: training(memory=1.2),
    }
    write("g", dict.fromkeys(runs, training()))
    write("r", runs | {"a.json": series(curves(memory=1.08) | {"</script><b>": {1: 1}})})
    mrbot("compare", "g", "r", "--output", "out")
    browser.get(Path("out/report.html").absolute().as_uri())
    yield browser
    assert browser.get_log("browser") == []


def test_names_stay_text_and_nothing_is_fetched(page):
    assert NASTY in column(page, 2) and "</script><b>" in column(page, 3)
    outside = "performance.getEntriesByType('resource').length + document.images.length"
    assert page.execute_script(f"return {outside}") == 0


def test_filters_and_sorting(page):
    Select(find(page, "#status")).select_by_value("metric: failed")
    assert column(page, 6) == ["+50.0%", "+20.0%", "+8.0%"]
    find(page, "[data-sort=ratio]").click()
    assert column(page, 6) == ["+8.0%", "+20.0%", "+50.0%"]
    find(page, "#metric").send_keys("MEM")
    find(page, "#job").send_keys("a.j")
    assert (column(page, 2), column(page, 3)) == (["a.json"], [PEAK])


def test_a_chart_shows_values_on_hover(page):
    assert column(page, 3)[0] == LOSS
    find(page, "#rows button").click()
    ActionChains(page).move_to_element(find(page, ".u-over")).perform()
    assert find(page, ".u-legend").text.split() == ["step25", "golden7.5", "run11.25"]


def test_the_command_for_ticked_rows_refreshes_just_those(page, mrbot):
    page.find_elements("css selector", "#rows input")[1].click()
    assert mrbot(*shlex.split(find(page, "#command").text)[1:]).code == 0
    assert values_in(Path("g", NASTY).read_bytes()) == curves(memory=1.2)
    assert Path("g/a.json").read_text() == training()


def test_of_1500_jobs_only_a_page_of_rows_is_drawn(browser, mrbot):
    write("g", {f"{i}.json": training() for i in range(1500)})
    mrbot("compare", "g", "g", "--output", "out")
    browser.get(Path("out/report.html").absolute().as_uri())
    assert (find(browser, "#count").text, len(column(browser, 2))) == ("4500 of 4500 rows", 200)


def test_in_the_demo_a_typed_command_gets_the_real_bots_answer(browser):
    with subprocess.Popen([*MRBOT, "demo", "--serve"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            browser.get(next(word for word in demo.stdout.readline().split() if "://" in word))
            assert "4 failed" in find(browser, "article").text
            assert (
                browser.execute_script(
                    "return [...document.images].filter(i => i.naturalWidth).length"
                )
                == 3
            )
            find(browser, "textarea").send_keys("<b>bold</b>\n\n/refresh-golden")
            find(browser, "form button").click()
            assert "Refreshed 5 golden files" in find(browser, "article.reply").text
            assert "6 passed" in find(browser, "article").text
            assert "<b>bold</b>" in find(browser, "body").text
        finally:
            demo.kill()
