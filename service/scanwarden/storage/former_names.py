"""Lets a search find a corrected study by its former name or ID, of which only digests stay.

The digests are deleted when either patient is erased, and when the study's identifiers expire.
"""

import re
from collections.abc import Iterable

from sqlalchemy import ColumnElement, SQLColumnExpression, and_, delete, or_, select, true
from sqlalchemy.orm import Session

from scanwarden.schemas.records import compute_digest
from scanwarden.storage.tables import FormerNameRow, StudyRow
from scanwarden.utils.search_text import build_search_text, parse_search_query


def record_former_names(session: Session, former: StudyRow, study: StudyRow) -> None:
    """Make `study` findable by the name and ID of `former`, and by the former names of that."""
    text = build_search_text(former.patient_name, former.patient_id)
    words = {*text.split(), *re.findall(r"\w+", text)}
    earlier = select(FormerNameRow.word_key, FormerNameRow.former_study_key)
    pairs = {(word_key, former.key) for word_key in _compute_word_keys(words)}
    pairs.update(session.execute(earlier.filter_by(study_key=former.key)))
    for word_key, former_key in pairs:
        session.merge(
            FormerNameRow(word_key=word_key, study_key=study.key, former_study_key=former_key)
        )


def delete_former_names(session: Session, study_key: str) -> None:
    """Delete the digests of the former names of `study_key`."""
    session.execute(delete(FormerNameRow).filter_by(study_key=study_key))


def build_search_condition(
    session: Session, query: str, text: SQLColumnExpression[str], key: SQLColumnExpression[str]
) -> ColumnElement[bool]:
    """Return whether each word of `query` is in `text`, or is a former name of the study `key`."""
    conditions = []
    for spellings in parse_search_query(query):
        matches = [text.contains(word, autoescape=True) for word in spellings]
        is_former = FormerNameRow.word_key.in_(_compute_word_keys(spellings))
        corrected = select(FormerNameRow.study_key).where(is_former)
        # Most words are no former name, and a scan is faster without the subquery.
        if session.scalar(corrected.limit(1)):
            matches.append(key.in_(corrected))
        conditions.append(or_(*matches))
    return and_(true(), *conditions)


def _compute_word_keys(words: Iterable[str]) -> list[str]:
    return [compute_digest("former name", word) for word in words]
