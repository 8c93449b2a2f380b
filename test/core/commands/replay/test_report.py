"""The report of a low robot in a warehouse, and that page in a real browser."""

import json
import os
import shutil

import numpy as np
import pytest

pytest.importorskip("rosbags")

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.writer import BagWriter
from jetson_completion_core.commands import main

NAME = '<img src=x onerror=document.title=1>"&<!--'
FRAMES = 20
QUIET = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("aisle") / NAME
    flags = f"--scene aisle --seconds {FRAMES / 10} --width 384 --height 256".split()
    assert main(["make-bag", "generated", "--out", str(path), *flags]) == 0
    return path


@pytest.fixture(scope="module")
def out(bag):
    assert main(["replay", str(bag), "--out", str(bag.parent / "out"), "--require-go"]) == 0
    return bag.parent / "out"


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver", reason="selenium is not installed")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("no browser is installed: chromium and chromedriver must be on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in QUIET + ["--no-sandbox"] * (os.geteuid() == 0):  # It refuses root otherwise.
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def opened(browser, out, width):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get((out / "report.html").as_uri())
    return lambda selector: browser.find_element("css selector", selector)


def pictures(browser):
    """The four pictures of the frame that is shown, once the browser has decoded them."""
    return browser.execute_script(
        "const images = [...document.querySelectorAll('[data-image]')];"
        "return Promise.all(images.map((image) => image.decode().then(() => image.src)))"
    )


def test_a_sound_rig_may_go_and_is_judged_at_its_own_scale(out):
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["decision"] in ("go", "go with limits")
    assert metrics["scale"]["camera_height_m"] == pytest.approx(0.45, abs=0.02)
    assert metrics["scale"]["lowest_m"] < 0.1 and metrics["known_between_beams"] > 0.8
    assert metrics["later_scans"]["obstacles"]["thin_and_low"]["voxels"] > 0


def test_a_lidar_whose_ranges_are_mostly_noise_is_a_no_go_without_any_reference(bag, tmp_path):
    rng = np.random.default_rng(0)
    with Bag(bag) as source, BagWriter(tmp_path / "noisy") as writer:
        for entry in source.read(list(source.topics)):
            message = source.message(entry)
            if hasattr(message, "point_step"):
                shots = np.array(message.data).reshape(-1, message.point_step)
                shots[:, :12].view(np.float32)[:] *= rng.normal(1, 0.12, (len(shots), 1))
                message.data = shots.ravel()
            writer.write(entry.topic, entry.time_ns, message)
    flags = ["--out", str(tmp_path / "out"), "--duration", "1.3", "--require-go"]
    assert main(["replay", str(tmp_path / "noisy"), *flags]) == 3
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["scored_against"] == "held_out" and "coverage of depth" in metrics["verdict"]


def test_a_dark_camera_is_a_no_go_and_a_short_bag_cannot_tell(bag, cli, tmp_path):
    with Bag(bag) as source, BagWriter(tmp_path / "dark") as writer:
        for entry in source.read(list(source.topics)):
            message = source.message(entry)
            if entry.topic == "/camera/image":
                message.data = message.data // 64
            writer.write(entry.topic, entry.time_ns, message)
    command = "replay", tmp_path / "dark", "--duration", 0.5, "--out"
    printed = cli(*command, tmp_path / "a", "--require-go", status=3)
    assert "No-go. The rig fails in: camera." in printed and "the image is dark" in printed
    assert "No-go" in cli(*command, tmp_path / "b")
    command = "replay", bag, "--duration", 0.5, "--out", tmp_path / "c", "--require-go"
    assert "Cannot tell" in cli(*command, status=4)


def test_the_slider_steps_through_the_frames_by_keyboard(browser, out):
    from selenium.webdriver import ActionChains, Keys

    find = opened(browser, out, 1200)

    def pressed(key):
        ActionChains(browser).send_keys(key).perform()
        return float(find("output").text.split()[1]), pictures(browser), find(".cursor").rect["x"]

    buttons = browser.find_elements("css selector", "button")
    for button in buttons:
        pressed(Keys.TAB)
        assert pressed(Keys.ENTER)[0] == pytest.approx(float(button.text.split()[0]), abs=0.011)
    pressed(Keys.TAB)
    assert buttons and browser.switch_to.active_element == find("input")
    first, second, last = (pressed(key) for key in (Keys.HOME, Keys.ARROW_RIGHT, Keys.END))
    assert 0 < second[0] - first[0] < 0.11
    assert last[0] - first[0] == pytest.approx((FRAMES - 1) / 10, abs=0.06)
    assert first[2] < second[2] < last[2]
    assert len({*first[1], *second[1], *last[1]}) == 12
    assert find(".ticks").text.count(" m") >= 2

    find(".timeline").click()
    assert abs(int(find("input").get_attribute("value")) - FRAMES / 2) <= 1
    assert browser.get_log("browser") == []


def test_the_page_fits_a_phone_loads_nothing_and_shows_the_bags_name_as_text(browser, out):
    find = opened(browser, out, 360)
    assert len(pictures(browser)) == 4 and find("[data-image]").rect["width"] > 300
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert NAME in browser.title and NAME in find("main").text
