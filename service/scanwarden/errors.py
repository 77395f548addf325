"""The exception hierarchy of scanwarden."""


class ScanwardenError(Exception):
    """The base class. The message names the cause, and the remedy if there is one."""


class SettingsError(ScanwardenError):
    """A setting is unknown or has a value that cannot be used."""


class InputError(ScanwardenError):
    """A path, table or image cannot be used."""


class SizeLimitError(InputError):
    """An image has too many voxels to be held in memory."""


class SourceMissingError(InputError):
    """The source images of an output have expired or are missing."""


class ModelError(ScanwardenError):
    """A model directory is missing, damaged or too new."""


class StorageError(ScanwardenError):
    """The data directory or the database cannot be used."""


class DiskFullError(StorageError):
    """There is not enough disk space for a result."""


class BusyError(StorageError):
    """The request could not be completed in time, and can be repeated."""


class InUseError(StorageError):
    """A running service holds the lock on the data directory."""


class BaselineError(ScanwardenError):
    """The operation is invalid in the current state of the site baseline."""


class StateError(ScanwardenError):
    """The operation is invalid in the current state of the report or delivery."""


class NotFoundError(ScanwardenError):
    """No record has the given id."""


class ServiceError(ScanwardenError):
    """The running service is unreachable, or has rejected a command's request."""


class StartupError(ScanwardenError):
    """A port cannot be opened."""


class PeerError(ScanwardenError):
    """A PACS or another peer is unreachable or rejects a request. The message names no patient."""


class PeerRefusalError(PeerError):
    """A peer has rejected an object permanently, so a retry cannot succeed."""


class ClusterError(ScanwardenError):
    """The Dask cluster is unreachable, or is not configured for scanwarden's jobs."""


class WorkerLostError(ScanwardenError):
    """A worker process crashed or hung on every attempt at a job."""
