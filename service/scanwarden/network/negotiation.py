"""Accepts every storage class, including private ones, in every decodable transfer syntax."""

from collections import defaultdict
from functools import cache

from pydicom.pixels.decoders.base import get_decoder
from pydicom.uid import (
    HTJ2K,
    JPEG2000,
    UID,
    JPEGBaseline8Bit,
    JPEGExtended12Bit,
    JPEGLSNearLossless,
)
from pynetdicom.events import Event
from pynetdicom.presentation import build_context
from pynetdicom.service_class import ServiceClass, StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import uid_to_service_class

# GDCM and Pillow decode it only at 8 bits, and MR images have more.
_UNSUPPORTED_SYNTAXES = (JPEGExtended12Bit,)
_LOSSY_SYNTAXES = (JPEGBaseline8Bit, JPEGLSNearLossless, JPEG2000, HTJ2K)


def negotiate_contexts(event: Event) -> None:
    """Choose in each context the first lossless syntax, or else the first lossy one.

    The sender's order is otherwise kept, since it may be unable to transcode its objects.
    """
    chosen: dict[UID, dict[UID, None]] = defaultdict(dict)
    for context in event.assoc.requestor.requested_contexts:
        syntaxes = [syntax for syntax in context.transfer_syntax if is_decodable(syntax)]
        if context.abstract_syntax and _is_supported_class(context.abstract_syntax) and syntaxes:
            syntax = min(syntaxes, key=lambda syntax: syntax in _LOSSY_SYNTAXES)
            # pynetdicom would apply one order to all the contexts of a class.
            context.transfer_syntax = [syntax]
            chosen[context.abstract_syntax][syntax] = None
    if chosen:
        event.assoc.acceptor.supported_contexts = [
            build_context(sop_class, [*syntaxes]) for sop_class, syntaxes in chosen.items()
        ]


def _is_supported_class(sop_class: UID) -> bool:
    service = uid_to_service_class(sop_class)
    return service in (ServiceClass, VerificationServiceClass) or issubclass(
        service, StorageServiceClass
    )


def is_decodable(syntax: UID) -> bool:
    """Return whether an installed decoder supports the transfer `syntax`."""
    return not syntax.is_private and syntax.is_transfer_syntax and _has_decoder(syntax)


@cache
def _has_decoder(syntax: UID) -> bool:
    try:
        return syntax not in _UNSUPPORTED_SYNTAXES and get_decoder(syntax).is_available
    except NotImplementedError:
        return False
