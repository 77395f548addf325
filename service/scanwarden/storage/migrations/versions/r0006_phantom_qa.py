"""Adds the date of each phantom scan to the worklist."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("worklist", sa.Column("phantom_date", sa.Date(), nullable=True))
    op.add_column(
        "worklist",
        sa.Column("is_periodic_test", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_index("ix_worklist_phantom", "worklist", ["phantom_date", "scanner"])
