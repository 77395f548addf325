"""Retrieves MR series from a PACS."""

from collections.abc import Callable, Iterable

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.events import Event
from pynetdicom.presentation import build_context

from scanwarden.errors import PeerError, ScanwardenError
from scanwarden.imaging.stack import MR_IMAGE_CLASSES
from scanwarden.network.dicom_client import (
    build_uncompressed_context,
    check_status,
    open_association,
)
from scanwarden.network.negotiation import is_decodable
from scanwarden.network.query import STUDY_ROOT_FIND, RemoteSeries
from scanwarden.settings import Settings
from scanwarden.settings.network import Peer, PullSource

_MOVE, _GET = "1.2.840.10008.5.1.4.1.2.2.2", "1.2.840.10008.5.1.4.1.2.2.3"
# Lossless ones first, for an archive that takes the first context that it can serve.
_OTHER_SYNTAXES = (
    *(uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian),
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    *(uid.RLELossless, uid.JPEG2000, uid.JPEGLSNearLossless, uid.JPEGBaseline8Bit),
)
# The other SOP classes that scanners put in an MR series.
_OTHER_CLASSES = (
    *(uid.RawDataStorage, uid.SecondaryCaptureImageStorage, uid.MRSpectroscopyStorage),
    *(uid.GrayscaleSoftcopyPresentationStateStorage, uid.EnhancedMRColorImageStorage),
)
_OUT_OF_RESOURCES = 0xA700


def check_services(source: PullSource, settings: Settings) -> None:
    """Raise `PeerError` unless `source` accepts an association for query and retrieval."""
    contexts = [
        build_uncompressed_context(STUDY_ROOT_FIND),
        build_uncompressed_context(_MOVE if source.method == "move" else _GET),
    ]
    with open_association(source, settings, contexts):
        pass


def move_series(peer: Peer, settings: Settings, series: RemoteSeries) -> int:
    """Retrieve `series` to this service's listener by C-MOVE. Return the object count."""
    with open_association(peer, settings, [build_uncompressed_context(_MOVE)]) as association:
        ae_title = settings.dicom.ae_title
        responses = association.send_c_move(_build_identifier(series), ae_title, _MOVE)
        operation = f"C-MOVE to {ae_title}, which it must know with our host and port"
        return _count_completed(responses, operation)


def get_series(
    peer: Peer, settings: Settings, series: RemoteSeries, save_object: Callable[[str, bytes], None]
) -> int:
    """Pass the UID and file of each object to `save_object`, by C-GET. Return the object count."""
    errors = []

    def on_store(event: Event) -> int:
        try:
            save_object(str(event.file_meta.MediaStorageSOPInstanceUID), event.encoded_dataset())
        except ScanwardenError as error:
            errors.append(error)
            return _OUT_OF_RESOURCES
        return 0

    # A context accepts one syntax, and an archive may be unable to convert what it holds.
    receiving = [
        build_context(sop_class, syntax)
        for sop_class in (*MR_IMAGE_CLASSES, *_OTHER_CLASSES)
        for syntax in (uid.ExplicitVRLittleEndian, *_OTHER_SYNTAXES)
        if is_decodable(syntax)
    ]
    contexts, handlers = [build_uncompressed_context(_GET)], [(evt.EVT_C_STORE, on_store)]
    with open_association(
        peer, settings, contexts, receiving=receiving, handlers=handlers
    ) as association:
        responses = list(association.send_c_get(_build_identifier(series), _GET))
    for error in errors:
        raise error
    return _count_completed(responses, "C-GET")


def _build_identifier(series: RemoteSeries) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel = "SERIES"
    identifier.StudyInstanceUID, identifier.SeriesInstanceUID = series.study_uid, series.uid
    return identifier


def _count_completed(responses: Iterable[tuple[Dataset, Dataset | None]], operation: str) -> int:
    *_, (last, _) = (Dataset(), None), *responses
    check_status(last, operation)
    if failed := last.get("NumberOfFailedSuboperations"):
        raise PeerError(f"The peer could not send {failed} objects of a series by {operation}.")
    return int(last.get("NumberOfCompletedSuboperations") or 0)
