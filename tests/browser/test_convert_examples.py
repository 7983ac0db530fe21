"""The examples of /v1/convert on the API's page."""

import pytest

pytestmark = pytest.mark.extras


def execute(page, method, output=None):
    """Tries the route out as the page fills it in, and gives its block and the response."""
    block = page.locator(f".opblock-{method}").filter(has=page.locator('[data-path="/v1/convert"]'))
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    if output:
        block.locator('[data-param-name="output"] select').select_option(output)
    with page.expect_response(lambda response: "/v1/convert" in response.url) as answered:
        block.get_by_role("button", name="Execute").click()
    return block, answered.value


def test_the_examples_work_as_they_stand_and_a_download_has_a_name(page, expect):
    page.goto("/docs")
    _, response = execute(page, "get")
    assert response.json()["hex"] == ["0x3eab", "0x3f80", "0x8000"]
    block, _ = execute(page, "post", output="npy")
    expect(block.get_by_role("link", name="Download file")).to_have_attribute("download", "converted.bfloat16.npy")
