"""Retake the pictures in docs/images: `make screenshots`."""

from tests.browser import harness

LAYER = "v=3&m=2048&k=4096&n=14336&auto_tiling=true"
OVERFLOW = "v=3&m=4096&k=4096&n=4096&type_b=FP8&aius=8"

PICTURES = {
    "single": ("?v=3&m=1&k=8192&n=28672&auto_tiling=true", "light"),
    "roofline": (f"roofline?{LAYER}", "dark"),
    "sram": (f"sram?{OVERFLOW}", "light"),
    "workload": ("workload?v=3&preset=llama-3.1-70b&phase=decode&batch=32&tokens=4096", "light"),
    "serving": ("serving", "light"),
    "hardware": (f"hardware?{LAYER}&tab=sweep", "dark"),
}


def main() -> None:
    folder = harness.ROOT / "docs" / "images"
    with harness.serving() as server, harness.chromium() as browser:
        for name, (link, theme) in PICTURES.items():
            page = harness.visit(harness.new_page(browser, theme), f"{server.url}/{link}")
            page.screenshot(path=folder / f"{name}.png")
            page.close()


if __name__ == "__main__":
    main()
