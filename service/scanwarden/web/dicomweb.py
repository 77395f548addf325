"""The STOW-RS endpoint, which streams received objects into the spool unchanged."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydicom import Dataset
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from scanwarden.network.listener import REFUSAL_RESPONSES
from scanwarden.network.stow import DICOM_JSON
from scanwarden.runtime.service import Service
from scanwarden.web.uploads import TEMPORARY_REFUSALS, Upload

_HOUSEKEEPING_HEADER = "Scanwarden-Housekeeping-Files"
_BINARY_SCHEMA = {"schema": {"type": "string", "format": "binary"}}


def _build_response(upload: Upload) -> JSONResponse:
    stored, failed, response = list[Dataset](), list[Dataset](), Dataset()
    for part_number, refusal, uids, explanation in upload.outcomes:
        item = Dataset()
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = uids
        if refusal:
            item.FailureReason, text = REFUSAL_RESPONSES[refusal]
            item.TextValue = explanation or text
            item.ItemNumber = part_number  # a part that is not DICOM has no UID to identify it
        (failed if refusal else stored).append(item)
    if stored:
        response.ReferencedSOPSequence = stored
    if failed:
        response.FailedSOPSequence = failed
    refusals = {outcome.refusal for outcome in upload.outcomes if outcome.refusal}
    is_retryable = not refusals.isdisjoint(TEMPORARY_REFUSALS)
    status = 503 if is_retryable else 409 if not stored else 202 if failed else 200
    reasons = ", ".join(f'299 scanwarden "{REFUSAL_RESPONSES[r][1]}"' for r in sorted(refusals))
    headers = {"Warning": reasons, _HOUSEKEEPING_HEADER: str(upload.housekeeping_count or "")}
    headers = {name: value for name, value in headers.items() if value}
    return JSONResponse(response.to_json_dict(), status, headers, DICOM_JSON)


def create_stow_router(service: Service) -> APIRouter:
    """Return the router for `/dicomweb`."""
    router = APIRouter()
    openapi_extra = {"requestBody": {"content": {"multipart/related": _BINARY_SCHEMA}}}

    @router.post("/dicomweb/studies", openapi_extra=openapi_extra)
    @router.post("/dicomweb/studies/{study_uid}", include_in_schema=False)
    async def store_instances(request: Request, bulk: bool = False) -> JSONResponse:
        """Store instances durably by STOW-RS. `bulk` gives them lower priority than live scans."""
        media_type, options = parse_options_header(request.headers.get("content-type", ""))
        if (
            media_type != b"multipart/related"
            or options.get(b"type", b"application/dicom").lower() != b"application/dicom"
        ):
            raise HTTPException(415, 'Expected multipart/related; type="application/dicom".')
        upload = Upload(service, bulk)
        callbacks: Any = {
            "on_part_begin": upload.begin_part,
            "on_part_data": upload.write_chunk,
            "on_part_end": upload.end_part,
            "on_end": lambda: setattr(upload, "is_complete", True),
        }
        try:
            parser = MultipartParser(options.get(b"boundary", b""), callbacks)
            async for chunk in request.stream():
                await run_in_threadpool(parser.write, chunk)
            if not (upload.is_complete and upload.part_count):
                raise ValueError("the body has no part, or no closing boundary")
            await run_in_threadpool(upload.commit_objects)
        except ValueError, ClientDisconnect:
            raise HTTPException(
                400, "The multipart body is empty, malformed or truncated."
            ) from None
        finally:
            await run_in_threadpool(upload.discard_objects)
        return _build_response(upload)

    return router
