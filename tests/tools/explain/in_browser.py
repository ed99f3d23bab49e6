"""The page in headless Chromium, which `make test-browser` runs. $CHROMIUM can name the browser."""

import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import tilemac as tm
from tilemac.tools.operands import random_operands

#: Without these, Chromium itself goes looking for the network.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
LAPTOP, PHONE = {"width": 1366, "height": 820}, {"width": 375, "height": 740}
A, B = random_operands(32, 32, 32)
C = A.astype(np.int64) @ B


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "")] if os.environ.get("CHROMIUM") else []
    found = filter(None, map(shutil.which, names or ["chromium", "google-chrome"]))
    path = next(found, None)
    assert path, "there is no Chromium: install it, or set CHROMIUM to its path"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture(scope="module")
def explanation():
    return tm.explain(A, B)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file. Any message on the console, or any request, fails the test."""
    complaints, pages, path = [], [], tmp_path / "shown.html"

    def open_page(text, viewport=LAPTOP, **options):
        path.write_text(text, encoding="utf-8")
        page = browser.new_page(viewport=viewport, **options)
        pages.append(page)
        page.set_default_timeout(120_000)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda sent: sent.url == path.as_uri() or complaints.append(sent.url))
        page.goto(path.as_uri())
        page.frames[-1].wait_for_selector("body[data-ready]")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


def cycle(page):
    return int(page.text_content("#cycle").split()[1])


def numbers(page, selector):
    return [int(text) for text in page.locator(selector).all_text_contents()]


def click_element(page, i, j, shape=C.shape):
    area = page.locator("#operands .c .plane")
    box = area.bounding_box()
    x, y = (j + 0.5) * box["width"] / shape[1], (i + 0.5) * box["height"] / shape[0]
    area.click(position={"x": x, "y": y})


def check_picked(page, i, j):
    assert page.text_content("#summary .picked") == f"c[{i}, {j}] = {C[i, j]}"
    assert numbers(page, ".term .ink-a") == A[i].tolist()
    assert numbers(page, ".term .ink-b") == B[:, j].tolist()
    halves = (A[i].astype(int) * B[:, j]).reshape(2, 16).sum(axis=1)
    assert numbers(page, ".pass .sum") == halves.tolist()
    assert numbers(page, ".pass .running") == [halves[0], C[i, j]]


def test_the_page_is_small(explanation):
    assert len(explanation.html.encode()) < 5_000_000


def test_picking_by_mouse_and_by_keyboard_shows_numpys_sums(show, explanation):
    page = show(explanation.html)
    expect(page.locator("#window")).to_be_hidden()
    for i, j in (0, 0), (20, 9), (31, 31):
        click_element(page, i, j)
        check_picked(page, i, j)
    for key in "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowLeft":
        page.keyboard.press(key)
    check_picked(page, 30, 29)

    page.keyboard.press("Enter")
    assert numbers(page, ".cell.lit .ink-a") == A[30, :16].tolist()
    assert numbers(page, ".cell.lit .ink-b") == B[:16, 29].tolist()
    assert numbers(page, ".cell.lit :last-child") == (A[30, :16] * B[:16, 29].astype(int)).tolist()
    written = int(re.search(r"in cycle (\d+)", page.locator(".pass").last.text_content())[1])
    page.fill("#slider", str(written))
    assert numbers(page, "#cells .running.lit") == [C[30, 29]]


def test_picking_lights_the_commands_and_bursts_that_made_an_element(show, explanation):
    page = show(explanation.html)
    for i, j in (2, 3), (29, 18):
        click_element(page, i, j)
        commands = page.locator("#command-list .lit").all_text_contents()
        assert {text.split()[1] for text in commands} == {"Load", "Matmul", "Store"}
        assert len(commands) < page.locator("#command-list button").count()
        needed = {"a": set(range(32 * i, 32 * i + 32)), "b": set(range(j, 1024, 32))}
        needed["c"] = {4 * (32 * i + j)}
        carried = {name: set() for name in needed}
        for row in page.locator("#burst-list .lit:not(.control)").all_text_contents():
            name, first, last = re.search(r"(\w) +bytes (\d+):(\d+)", row).groups()
            useful = needed[name] & set(range(int(first), int(last)))
            assert useful, row
            carried[name] |= useful
        assert carried == needed
        assert page.locator("#burst-list .lit.control").count() == len(commands)


def test_the_slider_drives_every_view_by_mouse_and_by_keyboard(show, explanation):
    page = show(explanation.html)
    last = int(page.get_attribute("#slider", "max"))
    box = page.locator("#slider").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 20)
    page.mouse.up()
    assert abs(cycle(page) - last / 4) < 2
    for key, expected in ("End", last), ("ArrowLeft", last - 1), ("Home", 0), ("ArrowRight", 1):
        page.keyboard.press(key)
        assert cycle(page) == expected

    def views():
        return page.eval_on_selector_all("section .view", "all => all.map(v => v.innerHTML)")

    early = views()
    page.locator(".pass").last.click()
    working = views()
    page.fill("#slider", str(last))
    assert len(early) == 11
    assert all(len(set(view)) > 1 for view in zip(early, working, views(), strict=True))

    page.click("#back")
    assert cycle(page) == last - 1
    page.click("#play")
    expect(page.locator("#cycle")).to_have_text(f"cycle {last}")
    expect(page.locator("#play")).to_have_text("Play")


def test_a_cell_and_a_command_open(show, explanation):
    page = show(explanation.html)
    click_element(page, 5, 3)
    page.locator(".pass").first.click()
    page.locator(".cell").nth(6 * 16 + 3).click()
    page.keyboard.press("ArrowDown")
    assert numbers(page, "#mac-activation, #mac-weight") == [A[5, 7], B[7, 3]]
    assert "$signed(activation_7) * $signed(weight_7)" in page.text_content("#verilog")
    page.click("#forward")
    assert numbers(page, "#mac-product") == [int(A[5, 7]) * int(B[7, 3])]

    page.locator("#command-list button", has_text="Store").last.click()
    fields = page.eval_on_selector_all(
        ".field",
        """all => all.map(field => [field.firstChild.textContent, field.children[0].textContent,
            [...field.querySelectorAll("i")].map(bit => bit.className ? 1 : 0).join("")])""",
    )
    assert fields[0] == ["opcode", "0x04", "00000100"]
    assert ["row_stride", "128", f"{128:032b}"] in fields
    assert all(int(bits, 2) == int(value) for _, value, bits in fields[3:])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_needs_no_sideways_scrolling(show, explanation, scheme):
    page = show(explanation.html, PHONE, color_scheme=scheme)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).color"))[0])
    assert (red > 128) == (scheme == "dark")
    click_element(page, 8, 24)
    check_picked(page, 8, 24)


def test_a_large_shape_says_that_it_shows_a_window(show, rng):
    a, b = rng.integers(-128, 128, (2, 200, 200), np.int8)
    text = tm.explain(a, b).html
    assert len(text.encode()) < 5_000_000
    page = show(text)
    expect(page.locator("#window")).to_contain_text("a window on the first 2,048 of its")
    click_element(page, 127, 127, (128, 128))
    value = a[127].astype(int) @ b[:, 127]
    assert f"after this window. Python received c[127, 127] = {value}" in page.inner_text(
        "#verdict"
    )
    page.fill("#slider", "2047")
    assert "undefined" not in page.inner_text("body") and "NaN" not in page.inner_text("body")


def test_a_files_name_stays_text(show, cli, tmp_path):
    path = tmp_path / "<img src=x onerror=console.log(1)>&amp;<!--<script>.npy"
    np.save(path, [[3]])
    assert cli("explain", path, path, "--config", "tiny", "-o", tmp_path / "p.html").status == 0
    page = show((tmp_path / "p.html").read_text("utf-8"))
    assert path.name in page.inner_text("#call")
    assert page.text_content("#summary .picked") == "c[0, 0] = 9"


def test_it_works_inside_a_notebooks_frame(show, explanation):
    head = '<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">'
    frame = show(head + explanation._repr_html_()).frames[-1]
    click_element(frame, 4, 17)
    check_picked(frame, 4, 17)
