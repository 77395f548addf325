"""Alembic's entry point. `open_database` supplies the connection."""

from alembic import context

from scanwarden.storage.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
