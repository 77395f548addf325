"""The state transitions of a baseline's versions."""

import pytest

from scanwarden.errors import BaselineError
from scanwarden.runtime.baselines.operations import (
    approve_version,
    refit_baseline,
    roll_back_version,
)
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow
from tests.support.dicom import build_axial_series, build_uids


def test_a_version_is_proposed_approved_replaced_and_rolled_back(start_service):
    service = start_service()

    def list_states():
        return [
            row.state
            for row in sorted(service.select(BaselineVersionRow), key=lambda row: row.number)
        ]

    def apply(operation):
        with service.data.transaction() as session:
            operation(session, session.query(BaselineRow).one())
        service.run_until(lambda: "fitting" not in list_states(), seconds_per_step=0)
        return list_states()

    def approve_latest(session, baseline):
        approve_version(session, service.data, baseline, None)

    def withdraw(session, baseline):
        roll_back_version(session, service.data, baseline)

    for number in range(10):
        assert list_states() == []
        service.receive(
            build_axial_series(
                [0],
                DeviceSerialNumber="7",
                SeriesDescription="t1",
                EchoTime=3,
                **build_uids(number),
            )
        )
        service.advance(31)
    assert apply(lambda *_: None) == ["proposed"]
    assert apply(approve_latest) == ["active"]
    with pytest.raises(BaselineError, match="not a proposal"):
        apply(approve_latest)
    assert apply(lambda session, baseline: refit_baseline(session, baseline, (), None)) == [
        "active",
        "proposed",
    ]
    assert apply(approve_latest) == ["replaced", "active"]
    assert apply(withdraw) == ["active", "withdrawn"]
    assert apply(withdraw) == ["withdrawn", "withdrawn"]
