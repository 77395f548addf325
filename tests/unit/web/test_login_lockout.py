import pytest
from fastapi import HTTPException

from scanwarden.pipeline.settings import load_settings
from scanwarden.utils.credentials import hash_password
from scanwarden.web.authentication import Authenticator
from tests.support.stepped_service import FakeTime


def test_ten_wrong_passwords_lock_one_client_out_for_five_minutes(monkeypatch):
    monkeypatch.setattr("scanwarden.web.authentication.time", clock := FakeTime())
    user = {"name": "physicist", "role": "viewer", "password_hash": hash_password("correct")}
    access = Authenticator(load_settings(flags={"http": {"users": [user]}}).http)
    for _ in range(10):
        with pytest.raises(HTTPException, match="401"):
            access.log_in("physicist", "wrong", "client-1")
    clock.advance(299)
    with pytest.raises(HTTPException, match="429"):
        access.log_in("physicist", "correct", "client-1")
    assert access.log_in("physicist", "correct", "client-2")
    clock.advance(2)
    assert access.log_in("physicist", "correct", "client-1")
