import pytest

from scanwarden import resources
from scanwarden.errors import SettingsError
from scanwarden.pipeline.settings import load_settings


@pytest.fixture
def load_settings_text(tmp_path):
    def load_settings_text(text, flags=None, encoding="utf-8"):
        (tmp_path / "site.toml").write_text(text, encoding=encoding)
        return load_settings(tmp_path / "site.toml", flags)

    return load_settings_text


def test_the_defaults_are_the_documented_ones(settings):
    assert (settings.dicom.ae_title, settings.dicom.port, settings.http.port) == (
        "SCANWARDEN",
        11112,
        8080,
    )
    assert (settings.dicom.host.is_loopback, settings.http.host.is_loopback) == (True, True)
    assert (settings.assembly.settle_seconds, settings.assembly.study_settle_seconds) == (30, 600)


def test_flags_override_environment_variables_which_override_the_file(
    load_settings_text, monkeypatch
):
    monkeypatch.setenv("SCANWARDEN_DICOM__PORT", "2")
    monkeypatch.setenv("SCANWARDEN_DICOM__MAX_ASSOCIATIONS", "2")
    monkeypatch.setenv("SCANWARDEN_SERVICE_HOST", "set by a container platform")
    text = "[dicom]\nport = 1\nmax_associations = 1\nidle_seconds = 1"
    dicom = load_settings_text(
        text, {"dicom": {"port": 3, "idle_seconds": None}}, "utf-8-sig"
    ).dicom
    assert (dicom.port, dicom.max_associations, dicom.idle_seconds) == (3, 2, 1)


def test_the_examples_in_the_default_file_are_valid(load_settings_text):
    lines = resources.DEFAULT_SETTINGS_PATH.read_text().splitlines()
    settings = load_settings_text(
        "\n".join(x.removeprefix("# ") if " = " in x or "[[" in x else x for x in lines)
    )
    assert (len(settings.routing.rules), len(settings.scanners)) == (1, 2)
    assert (len(settings.destinations), len(settings.sources), len(settings.alerts.channels)) == (
        2,
        1,
        1,
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[assembly]\nsetle_seconds = 3", "assembly.setle_seconds: unknown key"),
        ("[asembly]\nsettle_seconds = 3", "asembly: unknown key"),
        ("[assembly]\nsettle_seconds = -1", "assembly.settle_seconds"),
        ("[dicom]\nae_title = 'A TITLE THAT IS TOO LONG'", "dicom.ae_title"),
        ("[dicom]\nhost = '0.0.0.0'", "allowed_callers"),
        ("[http]\nhost = '0.0.0.0'", "loopback"),
        (
            "[[routing.rules]]\nname='x'\nroute='none'\nmatch={Protocol='*'}",
            "Protocol: expected a DICOM",
        ),
        ("[dicom]\ntls = true", "need tls.certificate"),
        ("[[destinations]]\nname = 'a'\nhost = 'b'", "destinations.0: expected either"),
        ("[[http.users]]\nname = 'a'\nrole = 'viewer'\npassword_hash = 'plain'", "password_hash"),
        ("[cluster]\naddress = 'tcp://10.0.0.1:8786'", "must begin with tls"),
        ("port: 3", "line 1"),
    ],
)
def test_an_invalid_setting_is_named(load_settings_text, text, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        load_settings_text(text)


@pytest.mark.parametrize("name", ["ASSEMBLY_SETTLE_SECONDS", "ASEMBLY__X", "ASSEMBLY__SETLE"])
def test_a_misspelt_variable_is_named(name, monkeypatch):
    monkeypatch.setenv(f"SCANWARDEN_{name}", "3")
    with pytest.raises(SettingsError, match=f"(?i){name.replace('__', '.+')}"):
        load_settings()
