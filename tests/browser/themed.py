"""Settings for a site under the admin theme that ``TEST_THEME`` names, if any."""

import os

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS, TEMPLATES

if theme := os.environ.get("TEST_THEME"):
    INSTALLED_APPS = [theme, *INSTALLED_APPS]
    TEMPLATES[0]["DIRS"] = []
