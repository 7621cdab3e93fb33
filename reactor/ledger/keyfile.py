"""The private signing key, kept outside every state directory."""

import os
import tempfile
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from platformdirs import user_config_path

from reactor.core.errors import StateError


def key_path() -> Path:
    if named := os.environ.get("REACTOR_SIGNING_KEY"):
        return Path(named).expanduser()
    folder = os.environ.get("REACTOR_CONFIG_DIR")
    return (Path(folder).expanduser() if folder else user_config_path("reactor")) / "signing-key.pem"


def load_key(state: Path) -> Ed25519PrivateKey:
    """The user's key, made on first use."""
    path = key_path()
    remedy = "Set REACTOR_SIGNING_KEY to another file; a missing one is made."
    if path.resolve().is_relative_to(state.resolve()):
        raise StateError(f"The signing key {path} lies in the state directory, whose backups would hold it. {remedy}")
    try:
        if not path.exists() or not path.stat().st_size:
            _create(path)
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except OSError as error:
        raise StateError(f"Cannot use the signing key {path}: {error.strerror}. {remedy}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise StateError(f"{path} is not an unencrypted Ed25519 private key in PEM form. {remedy}")
    return key


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    handle, draft = tempfile.mkstemp(dir=path.parent)  # mode 0600
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(pem)
            file.flush()
            os.fsync(handle)
        # Linking fails if the name is taken, so two first runs end up with the same key.
        os.link(draft, path)
    except FileExistsError:
        if not path.stat().st_size:
            Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
