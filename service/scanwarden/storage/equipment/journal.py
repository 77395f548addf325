"""Updates and deletes the rows of any table, and records how to reverse it."""

from collections.abc import Iterator, Mapping
from itertools import batched
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python
from sqlalchemy import (
    JSON,
    ColumnElement,
    PrimaryKeyConstraint,
    Table,
    UniqueConstraint,
    delete,
    exists,
    insert,
    select,
    tuple_,
    update,
)
from sqlalchemy.orm import Session

from scanwarden.storage.tables import Base

type Values = dict[str, Any]

_BATCH_SIZE = 500


class _Update(BaseModel):
    table: str
    column: str
    old: str
    new: str
    keys: list[Values]  # the primary keys after the update


class _Deletion(BaseModel):
    table: str
    rows: list[Values]


class RowJournal(BaseModel):
    """The row changes of one operation. It must not be given a table with patient data."""

    updates: list[_Update] = []
    deletions: list[_Deletion] = []

    def replace_value(self, session: Session, table: Table, name: str, old: str, new: str) -> None:
        """Change `old` to `new` in the column `name`. Delete the rows that would be duplicates."""
        is_old, other = table.c[name] == old, table.alias()
        for names in _list_unique_keys(table):
            if name in names:
                equalities = (other.c[item] == table.c[item] for item in names if item != name)
                is_duplicate = exists().where(other.c[name] == new, *equalities)
                self.delete_rows(session, table, is_old & is_duplicate)
        rows = session.execute(select(*table.primary_key).where(is_old)).mappings()
        keys = [{key: new if key == name else row[key] for key in row} for row in rows]
        session.execute(update(table).where(is_old).values({name: new}))
        keys = to_jsonable_python(keys)
        self.updates.append(_Update(table=table.name, column=name, old=old, new=new, keys=keys))

    def delete_rows(self, session: Session, table: Table, condition: ColumnElement[bool]) -> None:
        """Delete the rows of `table` that meet `condition`."""
        if rows := [
            dict(row) for row in session.execute(table.select().where(condition)).mappings()
        ]:
            self.deletions.append(_Deletion(table=table.name, rows=to_jsonable_python(rows)))
            session.execute(delete(table).where(condition))

    def revert(self, session: Session, renamed: Mapping[str, str]) -> None:
        """Reverse the changes. `renamed` maps a scanner id of that time to its current one."""
        updates = [(item, Base.metadata.tables[item.table]) for item in reversed(self.updates)]
        # A deleted row may share a key with a row that has a new scanner, or be another's parent.
        for item, table in updates:
            if item.column == "scanner":
                _revert_update(session, table, item, renamed)
        for deletion in reversed(self.deletions):
            table = Base.metadata.tables[deletion.table]
            session.execute(insert(table), [_parse_row(table, r, renamed) for r in deletion.rows])
        for item, table in updates:
            if item.column != "scanner":
                _revert_update(session, table, item, renamed)


def list_tables(column_name: str) -> list[Table]:
    """Return the tables that have the column `column_name`."""
    return [table for table in Base.metadata.sorted_tables if column_name in table.c]


def _revert_update(
    session: Session, table: Table, item: _Update, renamed: Mapping[str, str]
) -> None:
    is_unchanged = table.c[item.column] == renamed.get(item.new, item.new)
    for batch in batched(item.keys, _BATCH_SIZE, strict=False):
        keys = [tuple(_parse_row(table, key, renamed).values()) for key in batch]
        is_listed = tuple_(*(table.c[name] for name in batch[0])).in_(keys)
        session.execute(
            update(table).where(is_unchanged, is_listed).values({item.column: item.old})
        )


def _parse_row(table: Table, row: Values, renamed: Mapping[str, str]) -> Values:
    """Return the JSON values of `row` as their columns' types."""
    parsed = dict(row)
    for name, value in row.items():
        column_type = table.c[name].type
        if name == "scanner":
            parsed[name] = renamed.get(value, value)
        elif isinstance(value, str) and not isinstance(column_type, JSON):
            is_text = column_type.python_type is str
            parsed[name] = (
                value if is_text else TypeAdapter(column_type.python_type).validate_python(value)
            )
    return parsed


def _list_unique_keys(table: Table) -> Iterator[list[str]]:
    for constraint in table.constraints:
        if isinstance(constraint, PrimaryKeyConstraint | UniqueConstraint):
            yield constraint.columns.keys()
    yield from (index.columns.keys() for index in table.indexes if index.unique)
