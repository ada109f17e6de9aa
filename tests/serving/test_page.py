"""End-to-end tests of the web page in headless Chromium."""

import shutil

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from playwright.sync_api import expect, sync_playwright

from oncolatent.analysis.cells.clustering import cluster
from oncolatent.data.units import UNIT_NAMES

expect.set_options(timeout=60_000)
NAME_WITH_MARKUP = "<img src=x onerror=alert(1)>"
MAX_TAB_PRESSES = 25


@pytest.fixture(scope="module")
def browser():
    executables = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if not (executable := next(executables, None)):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser, server):
    """A page that fails the test on a script error, a policy violation or a request to another origin."""
    page = browser.new_page(base_url=server.url, viewport={"width": 1440, "height": 860})
    errors = []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def abort_external_request(route):
        errors.append(route.request.url)
        route.abort()

    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", record_policy_violation)
    page.route(lambda url: not url.startswith((server.url, "blob:", "data:")), abort_external_request)
    yield page
    page.close()
    assert not errors


def move_focus_with_tab(page, selector):
    for _ in range(MAX_TAB_PRESSES):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"{selector} was not focused after {MAX_TAB_PRESSES} presses of Tab")


def download_table(page, button_selector):
    with page.expect_download() as download:
        page.locator(button_selector).press("Enter")
    return pd.read_csv(download.value.path(), index_col=0)


def drop_file(page, file_name, content):
    page.evaluate(
        """([fileName, content]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([content], fileName));
            document.getElementById("drop-zone").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        [file_name, content],
    )


def test_example_can_be_interpolated_using_only_the_keyboard(page, ufdn):
    page.goto("/")
    expect(page.locator("#map text")).to_have_text(ufdn.cohorts)
    move_focus_with_tab(page, "#run-example")
    page.keyboard.press("Enter")
    expect(page.locator("#map .user-sample")).to_have_count(3)
    move_focus_with_tab(page, "#samples input")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#prediction")).to_contain_text(ufdn.cohort_names["LUAD"])
    expect(page.locator("#candidates")).to_contain_text(f"Candidates: {ufdn.cohort_names['LUAD']}")
    move_focus_with_tab(page, "#target")
    page.keyboard.type("SKCM")
    expect(page.locator("#step-prediction")).to_contain_text(f"Now classified as {ufdn.cohort_names['LUAD']}")
    initial_style = page.locator("#path-marker").get_attribute("style")
    move_focus_with_tab(page, "#fraction")
    page.keyboard.press("End")
    expect(page.locator("#step-prediction")).to_contain_text(f"Now classified as {ufdn.cohort_names['SKCM']}")
    assert page.locator("#path-marker").get_attribute("style") != initial_style
    move_focus_with_tab(page, "#download-sample")


def test_results_for_a_dropped_file_match_the_python_api(page, ufdn, held_out):
    data = held_out[held_out.obs["cohort"] == "SKCM"][:3].copy()
    data.obs_names = [NAME_WITH_MARKUP, "b", "c"]
    page.goto("/")
    drop_file(page, "samples.csv", data.to_df().to_csv())
    expect(page.locator("#sample-heading")).to_have_text(NAME_WITH_MARKUP)
    assert page.locator("img").count() == 0
    page.select_option("#target", "LUAD")
    page.fill("#fraction", "10")
    path = ufdn.journey(data[:1].copy(), "LUAD", [0, 0.5, 1], top=20)
    gene_index = path.change.argmax()
    change = path.values[1, 0, gene_index] - path.values[0, 0, gene_index]
    expect(page.locator("#genes tr").first).to_have_text(f"{path.genes[gene_index]}+{change:.1f}")
    expected = ufdn.interpolate(data, "LUAD", fraction=0.5).X
    np.testing.assert_allclose(download_table(page, "#download-sample"), expected[:1], atol=1e-3)
    np.testing.assert_allclose(download_table(page, "#download-all"), expected, atol=1e-4)
    predictions = download_table(page, "#download-table")
    assert predictions["atypicality"].tolist() == pytest.approx(ufdn.classify(data)["atypicality"])


def test_invalid_input_shows_an_error_with_a_remedy(page, ufdn, held_out):
    table = np.log2(held_out[:2].to_df() + 1)
    table.iloc[1] = np.random.default_rng(0).permutation(table.iloc[1])
    page.goto("/")
    page.set_input_files("#files", {"name": "logs.csv", "mimeType": "text/csv", "buffer": table.to_csv().encode()})
    expect(page.get_by_role("alert")).to_contain_text("'log2-counts'. Specify the units under Units")
    expect(page.locator("#units")).to_be_focused()
    assert page.locator("#units option").all_inner_texts()[1:] == list(UNIT_NAMES)
    page.select_option("#units", "log2-counts")
    page.get_by_text("no match", exact=True).click()
    predictions = ufdn.classify(AnnData(table, uns={"units": "log2-counts"}))
    expect(page.locator("#atypicality")).to_have_text(predictions["unknown_reason"].iloc[1])
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#map .user-sample")).to_have_count(1)
    page.select_option("#units", "log2-intensity")
    expect(page.locator("#atypicality")).to_contain_text("cannot be mapped or interpolated")
    expect(page.locator("#prediction")).to_contain_text(predictions["cohort_name"].iloc[0])
    expect(page.locator("#interpolation")).to_be_hidden()
    drop_file(page, "empty.csv", "")
    expect(page.get_by_role("alert")).to_contain_text("empty.csv: The file is empty")
    expect(page.locator("#map .user-sample")).to_have_count(0)


def test_cell_plot_rotates_and_clusters_match_the_python_api(page, vae, cells):
    page.goto("/")
    page.select_option("#model", "oncolatent-vae")
    drop_file(page, "cells.csv", cells.to_df().to_csv())
    expected_clusters = cluster(vae.embed(cells))
    expect(page.locator("#clusters li")).to_have_count(len(set(expected_clusters)))
    snapshot_expression = "document.getElementById('cells').toDataURL()"
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    initial_snapshot = page.evaluate(snapshot_expression)
    page.locator("#cells").press("ArrowLeft")
    page.wait_for_function(f"initialSnapshot => {snapshot_expression} !== initialSnapshot", arg=initial_snapshot)
    assert download_table(page, "#download-table")["cluster"].tolist() == expected_clusters.tolist()


def test_page_prompts_for_the_token(page, server, create_client):
    protected_client = create_client(TOKEN="secret")

    def forward_request(route):
        response = protected_client.get(route.request.url.removeprefix(server.url), headers=route.request.headers)
        route.fulfill(status=response.status_code, headers=dict(response.headers), body=response.content)

    page.route(f"{server.url}/**", forward_request)
    page.goto("/")
    for token, selector, expected_text in (
        ("wrong", "#error", "The token is invalid"),
        ("secret", "#model-summary", "400 genes"),
    ):
        expect(page.locator("#token")).to_be_focused()
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator(selector)).to_contain_text(expected_text)
    expect(page.locator("#sign-in")).to_be_hidden()


def test_api_docs_page_renders_route_summaries(page):
    page.goto("/docs")
    expect(page.get_by_text("Return the latent coordinates of each sample.").first).to_be_visible()
