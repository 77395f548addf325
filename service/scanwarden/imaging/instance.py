"""The attributes of one DICOM object that stack assembly needs."""

from datetime import date

from scanwarden.schemas.records import Record, compute_digest, create_added_field
from scanwarden.schemas.trial_labels import NO_LABELS, TrialLabels

Vector = tuple[float, float, float]


class Equipment(Record):
    """The scanner, as the header describes it."""

    vendor: str | None = None
    model: str | None = None
    serial: str | None = None
    station: str | None = None
    sender: str | None = None
    field_t: float | None = None


class Patient(Record):
    """The identifiers used to search for a study. Never in reports, logs, metrics or alerts."""

    name: str | None = None
    id: str | None = None
    accession: str | None = None

    @property
    def key(self) -> str:
        """A digest of the ID and the case-folded name."""
        return compute_digest(self.id, self.name and self.name.casefold())


class Plane(Record):
    """The orientation and size of a frame's pixels, in DICOM patient coordinates."""

    along_row: Vector
    along_column: Vector
    column_spacing: float
    row_spacing: float


class Layout(Record):
    """What the frames of one stack have in common."""

    rows: int
    columns: int
    # None where positions do not describe a grid of slices: mosaics, projections, captures.
    plane: Plane | None
    thickness: float | None
    slice_spacing: float | None
    is_3d: bool
    is_derived: bool
    is_localizer: bool
    is_echo_planar: bool
    component: str  # "magnitude" also for a real-valued inversion recovery
    sequence_name: str | None
    repetition_time: float | None
    echo_time: float | None
    inversion_time: float | None
    flip_angle: float | None
    frame_of_reference: str | None


class PixelData(Record):
    """Where a file's pixels are, and how to decode them."""

    syntax: str
    # From the end, because a copy from another sender has a meta header of another length.
    bytes_from_end: int
    length: int
    options: dict[str, int | str]
    # The CRC-32 of a bounded sample of the encoded pixels; 0 if the sample is all zeros.
    sample_checksum: int | None = create_added_field()
    # Why the pixels are known to have been through lossy compression.
    lossy_evidence: str | None = create_added_field()


class DiffusionEncoding(Record):
    """The diffusion weighting of one frame."""

    b_value: float  # s/mm2
    direction: Vector | None  # None for an unweighted or an isotropic image


class Frame(Record):
    """One two-dimensional image."""

    layout: Layout
    path: str
    index: int
    position: Vector | None
    trigger_time: float | None
    stated_phases: float | None = None
    # Differs between frames that were acquired on purpose at the same position.
    repetition: str
    acquired_at: str
    slope: float
    intercept: float
    diffusion: DiffusionEncoding | None = create_added_field()
    # Differs between frames whose coil or other protocol parameters differ.
    setup_key: str | None = create_added_field()
    # Temporal position, acquisition number, Philips' acquisition order and instance number.
    counters: tuple[float, ...] = create_added_field(())
    # Differs between reconstructions of one acquisition, and between series that share a UID.
    reconstruction: str | None = create_added_field()
    has_rescale: bool = create_added_field(False)

    @property
    def instance_number(self) -> float:
        """The InstanceNumber of the frame's object, or 0 if it is unknown."""
        return self.counters[-1] if self.counters else 0


class Instance(Record):
    """One file. An object without pixels has no frames; one that is broken has `damage`."""

    path: str
    uid: str
    sop_class: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    series_number: int | None = None
    description: str | None = None
    equipment: Equipment = Equipment()
    patient: Patient = Patient()
    pixels: PixelData | None = None
    frames: tuple[Frame, ...] = ()
    damage: str | None = None
    is_our_output: bool = False
    study_date: date | None = None
    # (study key, series key), set where the UIDs alone would merge two patients.
    assigned_keys: tuple[str, str] | None = None
    labels: TrialLabels = create_added_field(NO_LABELS)  # from the Clinical Trial attributes

    @property
    def image_uid_key(self) -> str:
        """A digest of the study, series and instance UIDs, independent of the patient."""
        return compute_digest(self.series_uid_key, self.uid)

    @property
    def series_uid_key(self) -> str:
        """A digest of the study and series UIDs, independent of the patient."""
        return compute_digest(self.study_uid, self.series_uid or self.uid)

    @property
    def study_uid_key(self) -> str:
        """A digest of the study UID, or `series_uid_key` if there is none."""
        return compute_digest(self.study_uid) if self.study_uid else self.series_uid_key

    @property
    def series_key(self) -> str:
        """The assigned series key, or else `series_uid_key`."""
        return self.assigned_keys[1] if self.assigned_keys else self.series_uid_key

    @property
    def study_key(self) -> str:
        """The assigned study key, or else `study_uid_key`."""
        return self.assigned_keys[0] if self.assigned_keys else self.study_uid_key
