"""An in-process PACS that never transcodes an object, with faults that a test can enable."""

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.presentation import AllStoragePresentationContexts
from pynetdicom.sop_class import (
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelGet,
)

from tests.support.peers import find_free_port

_LEVEL_KEYS = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}


class Archive:
    """A PACS that offers `images` to C-FIND and C-GET, and appends C-STOREs to `received`."""

    def __init__(self):
        self.port, self.images, self.received = find_free_port(), [], []
        self.declined_classes, self.store_status = (), 0
        self.returns_counts, self.get_limit = True, None
        self.find_limit, self.truncation_status, self.supports_time_matching = None, 0xFE00, True
        self._server = None

    @property
    def peer(self):
        """The settings of this PACS as a source or a destination."""
        return {"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": self.port}

    @property
    def is_running(self):
        return self._server is not None

    def start(self):
        entity = AE("PACS")
        for context in AllStoragePresentationContexts:
            if context.abstract_syntax not in self.declined_classes:
                syntaxes = [*uid.AllTransferSyntaxes]
                entity.add_supported_context(context.abstract_syntax, syntaxes, True, True)
        entity.add_supported_context(StudyRootQueryRetrieveInformationModelFind)
        entity.add_supported_context(StudyRootQueryRetrieveInformationModelGet)
        handlers = [
            (evt.EVT_C_STORE, self._handle_store),
            (evt.EVT_C_FIND, self._handle_find),
            (evt.EVT_C_GET, self._handle_get),
        ]
        self._server = entity.start_server(("127.0.0.1", self.port), False, evt_handlers=handlers)

    def stop(self):
        if self._server:
            self._server.shutdown()
        self._server = None

    def _handle_store(self, event):
        if not self.store_status:
            self.received.append(event.dataset)
        return self.store_status

    def _select_images(self, query):
        def is_match(image, keyword):
            expected, value = query.get(keyword), image.get(keyword, "")
            if keyword in ("StudyDate", "StudyTime") and expected:
                first, _, last = expected.partition("-")
                return first <= value <= (last or first)
            return not expected or expected == value

        keywords = [*_LEVEL_KEYS.values(), "AccessionNumber", "StudyDate"]
        keywords += ["StudyTime"] * self.supports_time_matching
        return [item for item in self.images if all(is_match(item, key) for key in keywords)]

    def _handle_find(self, event):
        query, groups = event.identifier, {}
        for image in self._select_images(query):
            key = image.get(_LEVEL_KEYS[query.QueryRetrieveLevel]), image.PatientID
            groups.setdefault(key, []).append(image)
        for index, images in enumerate(groups.values()):
            if index == self.find_limit:
                yield self.truncation_status, None
            match = Dataset()
            match.update({item.keyword: images[0].get(item.keyword) for item in query})
            if self.returns_counts:
                match.NumberOfSeriesRelatedInstances = len(images)
            yield 0xFF00, match

    def _handle_get(self, event):
        images = self._select_images(event.identifier)
        yield len(images)
        for index, image in enumerate(images):
            yield (0xC000, None) if index == self.get_limit else (0xFF00, image)
