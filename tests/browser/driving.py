"""What the browser tests share."""

import sys

import httpx

FAULTY = (sys.executable, "-m", "tests.browser.light_server", "serve")
NARROW = {"width": 360, "height": 740}

# The least ratio among all text on the page, as WCAG defines it, and the text that has it.
_LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((part) => linear(part / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (node) => (node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : []);
  const hasText = (element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
  const ratios = [...document.querySelectorAll("body *")]
    .filter((element) => hasText(element) && element.checkVisibility())
    .map((element) => {
      const style = getComputedStyle(element);
      const ink = element instanceof SVGElement ? style.fill : style.color;
      const ratio = luminance([...behind(element), ink]) / luminance(behind(element));
      return [Math.max(ratio, 1 / ratio), element.textContent];
    });
  return ratios.sort((a, b) => a[0] - b[0])[0];
}"""


def finished_run(site, token=None, **request):
    headers = {"Authorization": f"Bearer {token}".encode()} if token else {}
    answer = httpx.post(f"{site.url}/v1/runs?wait=true", json=request, headers=headers, timeout=120, trust_env=False)
    return answer.raise_for_status().json()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def tab_to(page, target):
    target.wait_for()
    for _ in range(100):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"The Tab key does not reach {target}.")


def assert_fits_and_is_legible(page):
    """On a narrow screen, in light and in dark."""
    page.set_viewport_size(NARROW)
    assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"]
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        ratio, text = page.evaluate(_LEAST_CONTRAST)
        assert ratio >= 4.5, f"{text!r} is hard to read in {scheme}."
    assert len(backgrounds) == 2
