"""The tables of erasures, pending deletions and the service clock."""

from datetime import date

from sqlalchemy import BigInteger, Double, Text
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.storage.tables.base import Base, Key


class ErasureRow(Base):
    """A tombstone, keyed by a digest, that stops a pull from restoring erased data."""

    __tablename__ = "erasures"

    key: Mapped[str] = mapped_column(Key, primary_key=True)
    erased_on: Mapped[date]
    is_complete: Mapped[bool] = mapped_column(index=True)


class DeletedFileRow(Base):
    """A file whose deletion is committed, and that may still be on disk."""

    __tablename__ = "deleted_files"

    path: Mapped[str] = mapped_column(Text, primary_key=True)


class ClockRow(Base):
    """The single row from which the service clock resumes."""

    __tablename__ = "clock"

    id: Mapped[int] = mapped_column(primary_key=True)
    wall_time: Mapped[float] = mapped_column(Double)
    offset: Mapped[int] = mapped_column(BigInteger)
