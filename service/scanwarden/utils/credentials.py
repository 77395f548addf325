"""Generates and verifies the password and token hashes in the settings."""

import hashlib
import hmac
import secrets
import unicodedata


def hash_password(password: str, salt: bytes | None = None) -> str:
    """Return the scrypt hash of `password`, with a random `salt` by default."""
    salt = salt or secrets.token_bytes(16)
    normalized = unicodedata.normalize("NFKC", password).encode(errors="replace")
    key = hashlib.scrypt(normalized, salt=salt, n=1 << 15, r=8, p=3, maxmem=64 << 20)
    return f"scrypt:{salt.hex()}:{key.hex()}"


def verify_password(password: str, password_hash: str) -> bool:
    """Return whether `password` matches `password_hash`, comparing in constant time."""
    salt = bytes.fromhex(password_hash.split(":")[1])
    return hmac.compare_digest(hash_password(password, salt), password_hash)


def generate_token() -> str:
    """Return a random, URL-safe, 256-bit token."""
    return secrets.token_urlsafe(32)


def hash_token(token: str) -> str:
    """Return the SHA-256 hash of `token`. A fast hash suffices because tokens are random."""
    return f"sha256:{hashlib.sha256(token.encode(errors='replace')).hexdigest()}"
