"""The page in headless Chromium, which `make test-browser` runs. $CHROMIUM can name the browser."""

import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import tilemac as tm
from tests.frontends.lm import models
from tests.tools.explain.test_model import HOSTILE, write_onnx
from tests.tools.explain.test_terms import TERMS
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
        names = page.frames[-1].eval_on_selector_all("[id]", "all => all.map(it => it.id)")
        assert len(names) == len(set(names))
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


def cycle(page):
    return int(page.text_content("#cycle").split()[1])


def numbers(page, selector):
    return [int(text) for text in page.locator(selector).all_text_contents()]


def rows(page, selector):
    cells = "all => all.map(row => [...row.children].map(cell => cell.textContent))"
    return page.eval_on_selector_all(selector, cells)


def type_element(page, i, j):
    page.fill("#python [name=row]", str(i))
    page.fill("#python [name=column]", str(j))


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


def test_a_columns_sum_and_total_say_whose_they_are(show, explanation):
    page = show(explanation.html)
    products = sum(numbers(page, ".cell.lit :last-child"))
    found = re.search(
        r"c\[19, 19\].* up to (\S+),.* cycle (\d+),.* total (\S+) in cycle (\d+)",
        page.inner_text("#column-now"),
    )
    said, summed, total, written = map(int, found.groups())
    assert (said, total) == (products, C[19, 19])
    assert page.locator("#cells .sum").nth(3).get_attribute("data-element") == "for 16,19"
    for at, row, value in (summed, "sum", said), (written, "running", total):
        page.fill("#slider", str(at))
        assert numbers(page, f"#cells .{row}[data-element='for 19,19']") == [value]


def test_picking_lists_the_commands_and_bursts_that_made_an_element(show, explanation):
    page = show(explanation.html)
    for i, j in (2, 3), (29, 18):
        click_element(page, i, j)
        commands = page.locator("#command-list .lit").all_text_contents()
        assert {text.split()[1] for text in commands} == {"Load", "Matmul", "Store"}
        assert len(commands) < page.locator("#command-list .chip").count()
        needed = {"a": set(range(32 * i, 32 * i + 32)), "b": set(range(j, 1024, 32))}
        needed["c"] = {4 * (32 * i + j)}
        carried = {name: set() for name in needed}
        for row in rows(page, "#own-bursts .row[role]:not(.control)"):
            name, (first, last) = row[5], row[6].split(":")
            useful = needed[name] & set(range(int(first), int(last)))
            assert useful, row
            carried[name] |= useful
        assert carried == needed
        assert page.locator("#own-bursts .control").count() == len(commands)
        listed = [row[0] for row in rows(page, "#own-commands [role=option]")]
        assert listed == [text.split()[0] for text in commands]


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
    assert len(early) == 12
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

    page.locator("#command-list .chip", has_text="Store").last.click()
    fields = page.eval_on_selector_all(
        ".field",
        """all => all.map(field => [field.firstChild.textContent, field.children[0].textContent,
            [...field.querySelectorAll("i")].map(bit => bit.className ? 1 : 0).join("")])""",
    )
    assert fields[0] == ["opcode", "0x04", "00000100"]
    assert ["row_stride", "128", f"{128:032b}"] in fields
    assert all(int(bits, 2) == int(value) for _, value, bits in fields[3:])


#: What each view says in each cycle.
EVERY_CYCLE = """() => {
  const slider = document.getElementById("slider");
  const all = (it) => [...document.querySelectorAll(it)];
  const text = (it) => document.querySelector(it).textContent;
  const first = (it) => all(it).map((row) => parseInt(row.firstChild.textContent));
  return Array.from({ length: Number(slider.max) + 1 }, (_, cycle) => {
    slider.value = cycle;
    slider.dispatchEvent(new Event("input"));
    return {
      ...Object.fromEntries(all("#readout dd").map((it) => [it.id.slice(4), it.textContent])),
      phase: text("#doing"),
      caption: text("#array-now"),
      outlines: ["#operands", "#tiles"].map((it) => all(`${it} .working`).map((box) => box.title)),
      column: all(".cell:not(.idle)").filter((it) => it.previousSibling.matches(".edge"))
        .map((it) => Number(it.firstChild.textContent)),
      busy: all(".cell:not(.idle)").length,
      commands: [first("#placed .now"), first("#command-list .now")],
      bursts: first("#burst-list .now"),
      instruction: text("#instructions .now > :last-child"),
      moments: all("#submit .now, #finish .now").map((it) => it.children[1].textContent),
      arrived: parseInt(text("#arrived").replace(",", "")),
    };
  });
}"""


def test_every_view_tells_the_same_story_in_every_cycle(show, explanation):
    page = show(explanation.html)
    doorbell, multiply, fence = (
        int(text.split()[-1]) for text in page.locator("#marks button").all_text_contents()
    )
    assert fence - doorbell == int(page.locator("#figures dd").nth(2).text_content())
    assert page.locator("#scale span").all_text_contents()[:2] == ["cycle 0", "200"]
    story, entered = page.evaluate(EVERY_CYCLE), []
    for at, now in enumerate(story):
        assert now["caption"] == f"Now: {now['array']}"
        assert (now["array"] == "idle") == (not now["busy"])
        assert now["outlines"][0] == now["outlines"][1]
        if found := re.match(r"a\[(\d+), (\d+):(\d+)\] enters, and meets (b.*\])", now["array"]):
            i, first, last = map(int, found.groups()[:3])
            assert now["column"] == A[i, first:last].tolist()
            assert now["outlines"][0][:2] == [f"a[{i}:{i + 1}, {first}:{last}]", found[4]]
            entered.append(at)
        else:
            assert now["column"] == [] and now["outlines"][0] == ["", "", ""]
        named = re.findall(r"command (\d+)", now["load"] + now["array"] + now["store"])
        assert now["commands"] == 2 * [sorted(map(int, named))]
        named = re.findall(r"burst (\d+)", now["read"] + now["write"])
        assert now["bursts"] == sorted(map(int, named))
        assert now["firmware"].endswith(now["instruction"])
        assert ("fence has moved" in now["phase"]) == (at >= fence)
        assert any("fence moves" in it for it in now["moments"]) == (at == fence)
        assert any("doorbell moves" in it for it in now["moments"]) == (at == doorbell)
        arriving = now["arrived"] - story[max(at - 1, 0)]["arrived"]
        assert arriving == 4 * (now["write"] != "idle")
    assert entered[0] == multiply and len(entered) == 32 * 2 * 2

    type_element(page, 19, 21)
    stored = int(re.search(r"memory in cycle (\d+)", page.inner_text("#verdict"))[1])
    burst = rows(page, "#own-bursts .c")[0]
    # Column 21 is in the second beat of a row of 16.
    assert story[stored]["write"] == f"beat 2 of 4 in burst {burst[0]}, of c"
    page.locator("#marks button").last.click()
    assert cycle(page) == fence


def test_it_says_what_numpy_gives_with_the_cast_and_without(show, explanation):
    page = show(explanation.html)
    type_element(page, 19, 21)
    verdict = page.inner_text("#verdict")
    assert f"a.astype(np.int32) @ b.astype(np.int32) gives {C[19, 21]}." in verdict
    assert f"8-bit matrices gives {(A @ B)[19, 21]}, since it keeps the sum in int8" in verdict
    assert "astype(np.int32)" in page.inner_text("#call") and "int8" in page.inner_text("#cast")
    assert page.locator("#converted").count() == 0


def check_terms(page, terms):
    """Each part of the page whose sentences use a term defines it, or links to its definition."""
    sections = page.eval_on_selector_all(
        "header, aside, section",
        """(all, sentences) => all.map(section => [
            [...section.querySelectorAll(sentences)].map(it => [...it.childNodes]
                .filter(node => node.nodeName != "CODE").map(node => node.textContent).join("")),
            [...section.querySelectorAll("dfn, a.use")].map(it => it.id || it.hash.slice(1))])""",
        "p:not(.gpu), li, dt, dd, #doing",
    )
    assert page.locator("dfn").count() == len(terms)
    assert page.locator("h2").all_text_contents() == page.locator("nav a").all_text_contents()
    for paragraphs, linked in sections:
        for term in terms:
            if re.search(rf"\b{term}s?\b", " ".join(paragraphs), re.IGNORECASE):
                assert f"term-{term.replace(' ', '-')}" in linked, (term, paragraphs)


def test_terms_link_to_their_definitions_and_a_link_moves_the_focus(show, explanation):
    page = show(explanation.html)
    check_terms(page, TERMS["page.html"])
    link = page.locator("#fence a[href='#term-doorbell']")
    link.press("Enter")
    expect(page.locator("#term-doorbell")).to_be_focused()
    expect(page.locator("#term-doorbell")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(link).to_be_focused()
    page.locator("nav a", has_text="The array").press("Enter")
    expect(page.locator("#array h2")).to_be_focused()
    page.keyboard.press("Tab")
    assert page.locator("#array :focus").count() == 1

    scrolled = page.evaluate("scrollY")
    page.click("#now-write a[href='#term-beat']")
    expect(page.locator("#term-beat")).to_be_in_viewport()
    page.click(".return")
    assert page.evaluate("scrollY") == scrolled


#: The focus: its name, whether it is in a list, and whether the timeline hides any of it.
FOCUS = """() => {
  const [it, time] = [document.activeElement, document.getElementById("time")];
  const [box, edge] = [it.getBoundingClientRect(), time.getBoundingClientRect().top];
  const hidden = box.height + 16 > edge ? box.top > 16 : box.bottom > edge + 1;
  return [it.id || it.tagName, !!it.parentElement.closest(".list"), hidden && !time.contains(it)];
}"""


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_slider_comes_first_each_list_is_one_stop_and_none_is_hidden(
    show, explanation, viewport
):
    page = show(explanation.html, viewport)
    # Terms are many, and all alike.
    skip = "all => all.forEach((it, n) => n % 9 && (it.tabIndex = -1))"
    page.eval_on_selector_all("nav a, a.use", skip)
    stops = []
    while "passes" not in stops and len(stops) < 60:
        page.keyboard.press("Tab")
        name, inside_a_list, hidden = page.evaluate(FOCUS)
        assert not inside_a_list and not hidden, name
        stops.append(name)
    assert stops.index("slider") < 5
    lists = page.eval_on_selector_all("[role=listbox]", "all => all.map(it => it.id)")
    assert [name for name in stops if name in lists] == lists
    page.keyboard.press("Home")
    page.keyboard.press("Enter")
    assert page.locator(".pass").first.text_content().startswith(f"cycle {cycle(page)},")
    page.keyboard.press("Escape")
    expect(page.locator("#slider")).to_be_focused()


def check_nothing_is_cut_off(page):
    """But for the array, which scrolls sideways in a box of its own."""
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    cut = """all => all.filter(it => it.clientWidth && it.scrollWidth > it.clientWidth + 1)
        .map(it => it.textContent.slice(0, 80))"""
    assert page.eval_on_selector_all("p, li, h3, pre, dd, figcaption, .row, #doing", cut) == []
    expect(page.locator("#doing")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("size", [(375, 740), (740, 360), (900, 700)], ids=str)
def test_a_small_screens_timeline_names_its_lanes_and_leaves_room(show, explanation, size):
    page = show(explanation.html, dict(zip(("width", "height"), size, strict=True)))
    assert page.locator("#time").bounding_box()["height"] < 0.45 * size[1]
    expect(page.locator("#lane-names")).to_be_in_viewport(ratio=1)
    lanes, last = (page.locator(it).last.bounding_box() for it in ("#lanes", "#marks button"))
    assert last["x"] + last["width"] <= lanes["x"] + lanes["width"] + 1
    page.keyboard.press("Tab")
    page.locator("#cells").focus()
    for key in "ArrowDown", "ArrowUp":
        for _ in range(15):
            page.keyboard.press(key)
        cell, time = (page.locator(it).bounding_box() for it in (".cell.chosen", "#time"))
        assert 0 <= cell["y"] <= time["y"] - cell["height"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_shows_whole_sentences_and_takes_typed_indices(show, explanation, scheme):
    page = show(explanation.html, PHONE, color_scheme=scheme)
    check_nothing_is_cut_off(page)
    expect(page.locator("#now-array")).to_be_in_viewport(ratio=1)
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).color"))[0])
    assert (red > 128) == (scheme == "dark")
    type_element(page, 8, 24)
    check_picked(page, 8, 24)
    type_element(page, 8, 32)
    expect(page.locator("#notice")).to_contain_text("columns 0 to 31")
    check_picked(page, 8, 24)


def test_a_window_holds_one_whole_element_and_says_what_is_beyond_it(show):
    a, b = random_operands(150, 150, 400)
    text = tm.explain(a, b).html
    assert len(text.encode()) < 5_000_000
    page = show(text)
    expect(page.locator("#window")).to_contain_text("a window on the first")
    expect(page.locator("#coverage")).to_contain_text("green elements")
    assert page.text_content("#summary .picked").startswith("c[0, 0]")
    assert numbers(page, ".term .ink-a") == a[0].tolist()
    assert numbers(page, ".pass .running")[-1] == a[0].astype(int) @ b[:, 0]
    assert "It goes to memory in cycle" in page.inner_text("#verdict")
    assert page.inner_text("#arrived").endswith("of these 16,384 in memory")
    assert int(re.search(r"b\[(\d+):", page.inner_text("#now-array"))[1]) < 128

    before = cycle(page)
    page.locator("#marks button").last.click()
    assert "beyond the window" in page.inner_text("#notice") and cycle(page) == before
    type_element(page, 127, 127)
    assert "c[127, 127] is finished beyond the window" in page.inner_text("#notice")
    value = a[127].astype(int) @ b[:, 127]
    assert f"after this window. Python received c[127, 127] = {value}" in page.inner_text(
        "#verdict"
    )
    page.locator("#own-commands [role=option]").last.click()
    assert "beyond the window" in page.inner_text("#notice") and cycle(page) == before
    page.locator("#slider").press("End")
    assert re.search(r"from cycle \d+ on$", page.inner_text("#command-title"))
    assert "undefined" not in page.inner_text("body") and "NaN" not in page.inner_text("body")


def test_a_deep_product_opens_on_the_element_whose_registers_it_has(show):
    a, b = random_operands(2, 2, 4000)
    page = show(tm.explain(a, b, config="tiny").html)
    expect(page.locator("#window")).to_contain_text("only around products of c[0, 0]")
    assert page.text_content("#summary .picked").startswith("c[0, 0]")
    for i, j in (0, 0), (1, 1):
        type_element(page, i, j)
        page.locator("#passes").press("End")
        assert all(page.locator(".pass b").all_text_contents())
        lacking = "no registers" in page.locator(".pass").last.inner_text()
        assert lacking == (i == 1)


def test_a_models_layers_are_on_a_timeline_and_their_names_stay_text(show, cli, tmp_path):
    path = write_onnx(tmp_path / "m.onnx")
    assert cli("explain", path, "--device", "sim", "-o", tmp_path / "p.html").status == 0
    page = show((tmp_path / "p.html").read_text("utf-8"))
    check_terms(page, [it for it in TERMS["model.html"] if it not in ("token", "key-value cache")])
    listed = rows(page, "#layer-list [role=option]")
    assert listed[0][-2:] == ["MatMulInteger", HOSTILE]
    # Its one layer on the device has none to overlap with.
    assert page.locator("#overlap").count() == 0
    assert "runs on the host" in [row[2] for row in listed]
    page.keyboard.press("Tab")
    expect(page.locator("#slider")).to_be_focused()
    page.keyboard.press("Home")
    for number, cycles, limit, *_, name in listed:
        assert page.text_content("#cycle") == f"layer {number} of {len(listed)}"
        says = f"{cycles} cycles, limited by {limit}" if cycles else limit
        assert page.text_content("#doing") == f"{name}: {says}"
        page.keyboard.press("ArrowRight")
    assert "Measured on the RTL" in page.inner_text("#source")


@pytest.mark.parametrize("device", ["sim", "model"])
def test_a_token_on_a_phone_says_whether_it_was_measured(show, cli, tmp_path, device):
    folder = models.write_model(tmp_path / "llama")
    assert cli("explain", folder, "--device", device, "-o", tmp_path / "p.html").status == 0
    page = show((tmp_path / "p.html").read_text("utf-8"), PHONE)
    check_terms(page, TERMS["model.html"])
    check_nothing_is_cut_off(page)
    assert "key-value cache" in page.inner_text("#resident")
    assert page.locator("#overlap").count() == 1
    assert page.locator("#estimated").is_visible() == (device == "model")
    marked = {row[1].startswith("~") for row in rows(page, "#layer-list [role=option]")}
    assert marked == {device == "model"}
    assert "undefined" not in page.inner_text("body") and "NaN" not in page.inner_text("body")


def test_a_files_name_stays_text(show, cli, tmp_path):
    path = tmp_path / "<img src=x onerror=console.log(1)>&amp;<!--<script>.npy"
    np.save(path, [[3]])
    assert cli("explain", path, path, "-o", tmp_path / "p.html").status == 0
    page = show((tmp_path / "p.html").read_text("utf-8"))
    assert path.name in page.inner_text("#call")
    assert page.text_content("#summary .picked") == "c[0, 0] = 9"
    expect(page.locator("#converted")).to_be_visible()
    assert re.search(r"in cycle \d+$", page.inner_text("#command-title"))


def test_it_works_inside_a_notebooks_frame(show, explanation):
    head = '<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">'
    frame = show(head + explanation._repr_html_()).frames[-1]
    click_element(frame, 4, 17)
    check_picked(frame, 4, 17)
