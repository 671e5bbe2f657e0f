"""Takes the manual's picture of the top of a report. Usage: screenshot.py PAGE.html PICTURE.png"""

import sys
import tempfile
from contextlib import closing

from chromium import Chromium

WIDTH = 1000
# The picture ends after the last section about the run's steps.
HEIGHT = "Math.round(document.querySelector('.map').closest('section').getBoundingClientRect().bottom) + 14"

if __name__ == "__main__":
    page, picture = sys.argv[1:]
    with tempfile.TemporaryDirectory() as profile, closing(Chromium(profile)) as browser:
        browser.call("Emulation.setScrollbarsHidden", hidden=True)
        browser.open(page, WIDTH)
        browser.open(page, WIDTH, browser.evaluate(HEIGHT))
        browser.screenshot(picture)
