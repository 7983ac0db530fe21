import pytest

from tests.browser.driving import region

pytestmark = pytest.mark.extras

LARGEST = "3.3895313892515355e+38"
SMALLEST = "9.183549615799121e-41"

# For what is typed: its bits, words about it, and the values from the next above to the next below.
BFLOAT16 = {
    "0.33333": ("0 01111101 0101011", "Off by 0.000654", ["0.3359375", "0.333984375", "0.33203125"]),
    "-1": ("1 01111111 0000000", "None was needed", ["-0.99609375", "-1", "-1.0078125"]),
    "-0": ("1 00000000 0000000", "zero", [SMALLEST, "-0", f"-{SMALLEST}"]),
    "1e-45": ("0 00000000 0000000", "underflowed", [SMALLEST, "0", f"-{SMALLEST}"]),
    "-1e-40": ("1 00000000 0000001", "2-126 (subnormal)", ["-0", f"-{SMALLEST}", "-1.8367099231598242e-40"]),
    "0x7f7f": ("0 11111110 1111111", "the largest finite", ["Infinity", LARGEST, "3.3762391092936863e+38"]),
    "1e+39": ("0 11111111 0000000", "overflowed", ["Infinity", LARGEST]),
    "-inf": ("1 11111111 0000000", "infinity", [f"-{LARGEST}", "-Infinity"]),
    "nan": ("0 11111111 1000000", "quiet NaN", []),
    "0xff81": ("1 11111111 0000001", "signalling NaN", []),
}


def neighbours(page):
    return region(page, "Neighbours").locator("[data-name=Value]")


def test_bits_and_neighbours_are_right_at_every_edge(page, expect):
    page.goto("/#/convert")
    for typed, (bits, words, values) in BFLOAT16.items():
        page.get_by_label("Number").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".digits")).to_have_text(bits.split())
        expect(region(page, "In bfloat16")).to_contain_text(words)
        expect(neighbours(page)).to_have_text(values)
    expect(page.get_by_label("Number")).to_be_focused()


def test_other_formats_and_roundings_are_kept_in_the_address(page, expect):
    page.goto("/#/convert?value=1&to=float64")
    expect(neighbours(page)).to_have_text(["1.0000000000000002", "1", "0.9999999999999999"])
    page.get_by_label("Format").select_option("float16")
    page.get_by_label("Rounding").select_option("toward_zero")
    page.get_by_label("Number").fill("1e5")
    expect(neighbours(page)).to_have_text(["Infinity", "65504", "65472"])
    page.reload()
    expect(region(page, "In float16")).to_contain_text("stopped at the largest value")
    page.get_by_role("button", name="0x7bfe").click()
    expect(page.get_by_role("status")).to_have_text("65472")
    page.get_by_role("button", name="Smallest normal").click()
    expect(page.get_by_role("status")).to_have_text("0.00006103515625")


def test_what_is_not_one_number_is_refused(page, expect, expected_errors):
    expected_errors.append("422")
    page.goto("/#/convert")
    for typed, words in {
        "1,5": "'1,5' is no number",
        "1/0": "such as 0.5",
        "<b>": "'<b>' is no number",
        "0x12345": "16 bits",
    }.items():
        page.get_by_label("Number").fill(typed)
        expect(page.locator("#page").get_by_role("alert")).to_contain_text(words)
        expect(page.locator(".digits")).to_have_count(0)


def test_what_is_shown_is_exact_and_says_what_reading_the_number_cost(page, expect):
    page.goto("/#/convert?value=1e18")
    expect(page.get_by_role("status")).to_have_text("999799117276250112")
    for typed, words in {
        "1e-400": "underflowed",
        "1.0000000000000000001": "nearest float64",
        "1/3": "Off by 0.000651",
        "3/4": "None was needed",
    }.items():
        page.get_by_label("Number").fill(typed)
        page.keyboard.press("Enter")
        expect(region(page, "In bfloat16")).to_contain_text(words)


def test_another_format_keeps_the_number_and_not_its_bits(page, expect):
    page.goto("/#/convert?value=0x3fc0")
    expect(page.get_by_role("status")).to_have_text("1.5")
    page.get_by_label("Format").select_option("float16")
    expect(region(page, "In float16")).to_contain_text("0x3e00")
    expect(page.get_by_label("Number")).to_have_value("1.5")


def test_a_link_is_followed_or_refused(page, expect, expected_errors):
    expected_errors.append("422")
    page.goto("/#/convert?value=2049&to=fp16&rounding=stochastic&seed=1")
    expect(region(page, "In float16")).to_contain_text("Off by 1,")
    expect(page.get_by_label("Rounding")).to_have_value("stochastic")
    expect(page.get_by_label("Seed")).to_have_value("1")
    for query, words in {"to=fp9": "fp9", "to=mxfp4": "whole blocks", "rounding=up": "none of"}.items():
        page.goto(f"/#/convert?{query}")
        expect(page.locator("#page").get_by_role("alert")).to_contain_text(words)


def test_the_narrow_formats_have_their_own_edges(page, expect):
    for query, (bits, words, values) in {
        "to=e4m3&value=500": ("0 1111 111", "became NaN", []),
        "to=e4m3&value=500&saturate=true": ("0 1111 110", "the largest finite", ["448", "416"]),
        "to=e4m3fnuz&value=0x81": ("1 0000 001", "subnormal", ["0", "-0.0009765625", "-0.001953125"]),
        "to=e4m3fnuz&value=0x80": ("1 0000 000", "NaN", []),
        "to=e5m2&value=1e5": ("0 11111 00", "overflowed", ["Infinity", "57344"]),
        "to=e2m1&value=-9": ("1 11 1", "stopped at the largest", ["-4", "-6"]),
        "to=e8m0&value=3": ("10000001", "Off by 1", ["8", "4", "2"]),
    }.items():
        page.goto(f"/#/convert?{query}")
        expect(page.locator(".digits")).to_have_text(bits.split())
        expect(page.locator("#page")).to_contain_text(words)
        expect(neighbours(page)).to_have_text(values)
