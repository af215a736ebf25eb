"""Settings of the ready-to-run site. docs/site.md lists the environment variables."""

import os
from typing import Any

import django
import environ

from config.postgres import cluster
from config.state import CHECKOUT, secret, state_folder

env = environ.Env()

STATE_DIR = state_folder()
SECRET_KEY = os.environ.get("SITE_SECRET_KEY") or secret(STATE_DIR / "secret-key")
DEBUG = env.bool("SITE_DEBUG", default=False)
ALLOWED_HOSTS = env.list("SITE_HOSTS", default=["localhost", "127.0.0.1", "[::1]"])

DATABASES: dict[str, dict[str, Any]] = {
    "default": env.db_url("DATABASE_URL")
    if os.environ.get("DATABASE_URL")
    else {
        "ENGINE": "config.postgres",
        "STATE_DIR": STATE_DIR,
        "HOST": str(cluster.Cluster(STATE_DIR).sockets),
        "PORT": cluster.PORT,
        "USER": cluster.USER,
        "NAME": cluster.DATABASE,
    }
}
# Two test runs at once must not drop each other's database.
DATABASES["default"]["TEST"] = {"NAME": f"test_linking_{os.getpid()}_{os.urandom(3).hex()}"}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    *(["django_tasks"] if django.VERSION < (6, 0) else []),
    "django_tasks_db",
    "import_export",
    "linking",
    "importer",
    "importer.crm",
]
TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}

ROOT_URLCONF = "config.urls"
WSGI_APPLICATION = "config.wsgi.application"
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [CHECKOUT / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LANGUAGE_CODE = env.str("SITE_LANGUAGE", default="en-us")
TIME_ZONE = env.str("SITE_TIME_ZONE", default="UTC")

STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True  # straight from the apps, with no collectstatic step

# No URL serves uploads.
MEDIA_ROOT = STATE_DIR / "uploads"
IMPORTER_STORAGE = "default"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700

# django-import-export's default lets any staff user import and export everything.
IMPORT_EXPORT_IMPORT_PERMISSION_CODE = "add"
IMPORT_EXPORT_EXPORT_PERMISSION_CODE = "view"
IMPORT_EXPORT_ESCAPE_FORMULAE_ON_EXPORT = True

# With DEBUG off, Django would only e-mail a failed request's traceback.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"errors": {"class": "logging.StreamHandler", "level": "ERROR"}},
    "loggers": {} if DEBUG else {"django": {"handlers": ["errors"], "level": "INFO"}},
}
