"""The folder that holds what the site generates: its cluster, secret key and uploads."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def state_folder() -> Path:
    return Path(os.environ.get("SITE_STATE_DIR") or CHECKOUT / ".local").resolve()


def secret(path: Path) -> str:
    """The random text kept at ``path``, generated on first use."""
    if not path.exists():
        # Enterable but not listable: under root, the server's account has to pass through.
        path.parent.mkdir(mode=0o711, parents=True, exist_ok=True)
        publish(path, secrets.token_hex(32))
    return path.read_text().strip()


def publish(path: Path, text: str) -> None:
    """Create a private file whole. Of two processes that race, the first wins."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
