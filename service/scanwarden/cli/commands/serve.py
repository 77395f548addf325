"""The `scanwarden serve` command."""

import typer

from scanwarden.cli.options import Config, DataDir, DicomPort, HttpPort, Protocols, use_settings

app = typer.Typer()


@app.command(name="serve")
def start_service(
    data_dir: DataDir = None,
    dicom_port: DicomPort = None,
    http_port: HttpPort = None,
    protocols: Protocols = None,
    config: Config = None,
) -> None:
    """Receive DICOM, analyse it, and serve the dashboard."""
    from scanwarden.web.server import run_server

    with use_settings(
        config, data_dir=data_dir, dicom_port=dicom_port, http_port=http_port, protocols=protocols
    ) as settings:
        run_server(settings)
