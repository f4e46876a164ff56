"""Write docs/page.jpg, the README's picture of the page with the model `ages-large`.

python docs/make_picture.py PHOTO AGE

The photo must be free to publish, and the README credits it. AGE is the person's true age: no
picture is written of an answer whose interval misses it. This needs Chromium.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parent.parent
WIDTH, MOST_HEIGHT = 1100, 900


def photograph(address: str, photo: Path, age: int) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 700})
        page.goto(address)
        page.set_input_files("#file", photo)
        page.locator("#walk .result").wait_for()
        print(page.inner_text("#status"))
        ends = re.search(r"between (\d+) and (\d+)", page.inner_text("#interval"))
        if page.is_visible("#warning") or not (ends and int(ends[1]) <= age <= int(ends[2])):
            raise SystemExit(f"That is not a right answer for {age}: choose another photo")
        height = min(MOST_HEIGHT, page.evaluate("document.querySelector('footer').offsetTop"))
        page.screenshot(
            path=ROOT / "docs" / "page.jpg",
            quality=85,
            full_page=True,
            clip={"x": 0, "y": 0, "width": WIDTH, "height": height},
        )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    command = [sys.executable, "-m", "mwr", "serve", "ages-large", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr or () if "Serving" in line)
            photograph(re.findall(r"http\S+", said)[0], Path(sys.argv[1]), int(sys.argv[2]))
        finally:
            server.terminate()
