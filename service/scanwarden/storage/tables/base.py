"""The declarative base and the shared column types."""

from sqlalchemy import String
from sqlalchemy.orm import DeclarativeBase

Key = String(32)


class Base(DeclarativeBase):
    """The declarative base of all tables."""
