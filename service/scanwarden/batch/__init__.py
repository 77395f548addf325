"""Operations on files that need no running service."""
