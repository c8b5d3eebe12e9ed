import os
import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium. Where it is missing the test is skipped, except in CI, where it fails."""
    # Every test session loads this module, and the smoke tests' environment has no selenium.
    from selenium import webdriver

    binary = shutil.which("chromium")
    driver = shutil.which("chromedriver")
    if not (binary and driver):
        reason = "needs chromium and chromedriver, which .ci/run installs"
        if "CI" in os.environ:
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    as_root = ["--no-sandbox"] if is_root else []
    for flag in ("--headless", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1280,900", *quiet, *as_root):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome
