"""Classifies a frame from its header: readout, complex component, and acquisition or derivation."""

import re

from scanwarden.imaging.header import Header

PHILIPS_CREATOR = "Philips Imaging DD 001"
_ECHO_PLANAR_NAME = re.compile(r"EPI(?![a-z])|^Dwi|^\*?ep(fid|se|ir|_b|2d)")
# A multi-echo gradient echo has a shorter echo train, and a prepared one a shorter echo time.
_MIN_ECHO_TRAIN_LENGTH, _MIN_ECHO_TIME_MS, _MIN_REPETITION_TIME_MS = 20, 10, 200
_COMPONENTS = {
    "phase": {"P", "PHASE", "PHASE MAP"},
    "real": {"R", "REAL"},
    "imaginary": {"I", "IMAGINARY"},
    "water": {"W", "WATER"},
    "fat": {"F", "FAT"},
    "opposed-phase": {"OP", "OPP_PHASE", "OUT_PHASE", "OUT_OF_PHASE"},
}
_GE_COMPONENTS: dict[float | None, str] = {1: "phase", 2: "real", 3: "imaginary"}
_MAX_T1_ECHO_TIME_MS = 40
# Philips labels some of its maps and projections ORIGINAL.
_MAP_TYPE = re.compile(r"E?ADC|FA|MIP|PROJECTION IMAGE|[TR][12][ _]?(\*|STAR)?[ _]?MAP")
# Other values that mark an ORIGINAL image as computed, such as Siemens' minimum projection of SWI.
_COMPUTED_TYPE = re.compile(
    r"M(IN|N)?IP(_\w+)?|PJN|MPR|RFMT|REFORMAT(TED)?|(ADC|FA|DIFFUSION)[ _]MAP|FAT_FRAC"
)
_ANONYMIZATION = re.compile(r"ANONYM|DE-?IDENTIF|DE-?FAC")
# Matches a word of the image type, or of a description, that names a computed image.
_PROCESSING = re.compile(
    r"(?<![A-Z])([DE]?ADC|D?FA|COLFA|EXP|TRACEW?|TENSOR|ISODWI|ISOTROPIC|CALC|M(IN|N)?IP|PJN|MPR|CPR"
    r"|RFMT|VRT?|SUB|SWI|QSM|FF|R?CB[FV]|MTT|TTP|MTR|GLM|COMP|MASK|SEG)(?![A-Z])"
    r"|MAP(?!PING)|PROJECTION|REFORMAT|RESAMPL|SUBTRACT|PROCESSED|COMPOSED|FRAC|RENDER|SCREEN"
    r"|SYNTH|COLLAPSE|PARAMETRIC|APPARENT|ANISOTROPY"
)
_SIEMENS_MPRAGE_NAME = re.compile(r"^T1_MPR")
# Scanners label these DERIVED, although they are the primary result of an acquisition.
_ACQUIRED_TYPES = {"UNI", "DIXON", "IP", "IN_PHASE"}.union(
    *(_COMPONENTS[name] for name in ("water", "fat", "opposed-phase"))
)
# The third value of the image type of an acquisition, which an anonymizer leaves or removes.
_ACQUIRED_FLAVOR = re.compile(
    r"|[MRIP](_\w+)?|OTHER|NONE|UNKNOWN|T[12]|T2_STAR|PROTON_DENSITY|FLUID_ATTENUATED|STIR"
    r"|CARDIAC|CINE|FMRI|GDC|ND|NORM|DIS[23]D|ANONYM\w*|DEFACED"
)


def is_echo_planar(header: Header) -> bool:
    """Return whether the readout is echo-planar. Philips omits EP from ScanningSequence."""
    techniques = header.get_codes("ScanningSequence")
    names = header.get_text("SequenceName"), header.get_private_text(0x2001, PHILIPS_CREATOR, 0x20)
    return (
        "EP" in techniques
        or header.get_codes("EchoPlanarPulseSequence") == ("YES",)
        or any(_ECHO_PLANAR_NAME.search(name) for name in names if name)
        or (
            techniques == ("GR",)
            and (header.get_number("EchoTrainLength") or 0) >= _MIN_ECHO_TRAIN_LENGTH
            and (header.get_number("EchoTime") or 0) >= _MIN_ECHO_TIME_MS
            and (header.get_number("RepetitionTime") or 0) >= _MIN_REPETITION_TIME_MS
        )
    )


def is_derived(header: Header, *, needs_timing: bool = True) -> bool:
    """Return whether the image was computed from others, as a map, projection or reformat is.

    The label DERIVED is not sufficient: scanners, anonymizers and codecs put it on acquisitions.
    With `needs_timing`, such an image is an acquisition only if it states its TR and TE.
    """
    image_type = header.get_codes("ImageType")
    details = image_type[2:]
    if image_type[:1] != ("DERIVED",):
        return any(_MAP_TYPE.fullmatch(x) or _COMPUTED_TYPE.fullmatch(x) for x in details)
    if _PROCESSING.search(" ".join(details)):
        return True
    is_primary = image_type[1:2] == ("PRIMARY",)
    if is_primary and not _ACQUIRED_TYPES.isdisjoint(details):
        return False
    has_timing = all(map(header.get_positive_number, ("RepetitionTime", "EchoTime")))
    return not (
        (_ACQUIRED_FLAVOR.fullmatch("".join(details[:1])) or _ACQUIRED_TYPES & set(details))
        and (has_timing or not needs_timing)
        # A diffusion or perfusion map keeps the header of its source.
        and ("MOSAIC" in details or not is_echo_planar(header))
        and not _has_processing_description(header)
    )


def _has_processing_description(header: Header) -> bool:
    """A workstation appends to the protocol's name, which may itself contain such a word."""
    texts = map(header.get_text, ("SeriesDescription", "ProtocolName", "DerivationDescription"))
    description, protocol, derivation = ((text or "").upper() for text in texts)
    if _ANONYMIZATION.search(derivation):  # such as "Defaced with a mask"
        derivation = ""
    appended = _SIEMENS_MPRAGE_NAME.sub("", description.removeprefix(protocol))
    is_named_map = any(map(_MAP_TYPE.fullmatch, re.split(r"[\W_]", description)))
    return bool(is_named_map or _PROCESSING.search(f"{appended} {derivation}"))


def read_component(header: Header) -> str:
    """Return the complex or Dixon component of the image, such as "magnitude" or "water"."""
    codes = {*header.get_codes("ImageType")[2:], *header.get_codes("ComplexImageComponent")}
    component = next((name for name, values in _COMPONENTS.items() if codes & values), None)
    if component == "real" and _is_t1_inversion_recovery(header):
        return "magnitude"  # phase-corrected, so it shows anatomy as a magnitude image does
    ge_code = header.get_private_number(0x0043, "GEMS_PARM_01", 0x2F)
    return component or _GE_COMPONENTS.get(ge_code, "magnitude")


def _is_t1_inversion_recovery(header: Header) -> bool:
    techniques = {*header.get_codes("ScanningSequence"), *header.get_codes("EchoPulseSequence")}
    return (
        ("IR" in techniques or header.get_codes("InversionRecovery") == ("YES",))
        and techniques.isdisjoint({"GR", "GRADIENT"})
        and (header.get_number("EchoTime") or 0) <= _MAX_T1_ECHO_TIME_MS
    )
