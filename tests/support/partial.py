"""A sender that stops in the middle of an object."""

from io import BytesIO

from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode

from tests.support.service import open_association


def send_partial_object(port, dataset):
    """Send all PDUs but the last. Return the association and a function that sends that PDU."""
    association = open_association(port)
    request = C_STORE()
    request.MessageID, request.Priority = 1, 0
    request.AffectedSOPClassUID = dataset.SOPClassUID
    request.AffectedSOPInstanceUID = dataset.SOPInstanceUID
    request.DataSet = BytesIO(encode(dataset, False, True))
    message = C_STORE_RQ()
    message.primitive_to_message(request)
    *leading_pdus, last_pdu = message.encode_msg(association.accepted_contexts[0].context_id, 256)
    for pdu in leading_pdus:
        association.dul.send_pdu(pdu)
    return association, lambda: association.dul.send_pdu(last_pdu)
