"""Fits the protocol baseline of one series, and writes its file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.analysis.site import BaselineModel
from scanwarden.checks.exam_protocols import DESCRIPTION_KEY, get_exam_attributes
from scanwarden.checks.protocol_files import format_protocol_toml
from scanwarden.schemas.baseline import BaselineObservation
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Setting
from scanwarden.training.monitoring_baselines import FittedBaseline
from scanwarden.training.protocol_changes import learn_current_rules
from scanwarden.training.protocols import create_literal_rule
from scanwarden.utils.filesystem import write_durably


def create_empty_protocol(stacks: Sequence[Mapping[str, Setting]]) -> AcquisitionProtocol:
    """Return a protocol without rules that applies to the series and exam kind of `stacks`."""
    # Siemens gives one ProtocolName to the several series of one acquisition.
    key = DESCRIPTION_KEY if all(DESCRIPTION_KEY in s for s in stacks) else "protocol_name"
    names = [str(stack.get(key)) for stack in stacks]
    attributes = get_exam_attributes(stacks[-1])
    applies_to = {key: create_literal_rule(names)}
    applies_to |= {keyword: create_literal_rule([text]) for keyword, text in attributes.items()}
    name = f"{names[-1]} ({', '.join(attributes.values())})" if attributes else names[-1]
    return AcquisitionProtocol(name=name, applies_to=applies_to)


def fit_protocol_baseline(
    model: BaselineModel,
    observations: Mapping[str, BaselineObservation],
    studies: Mapping[str, str],
    approved: AcquisitionProtocol | None,
) -> FittedBaseline:
    """Learn a protocol and write it to `model.path`. Both mappings are keyed by report id."""
    exams = defaultdict(list)
    for report_id, observation in sorted(observations.items(), key=lambda item: item[1].acquired):
        exams[studies[report_id]].append(observation.parameters)
    edits = approved.parameters if approved else {}
    rules, outliers = learn_current_rules(list(exams.values()), edits)
    stacks = [stack for exam in exams.values() for stack in exam]
    if model.exam:
        protocol = approved or create_empty_protocol(stacks)
    else:
        names = create_literal_rule([str(stack.get("protocol_name")) for stack in stacks])
        protocol = AcquisitionProtocol(name=model.name, applies_to={"protocol_name": names})
    comment = f"Learned by the service from {len(exams) - len(outliers)} exams."
    saved = save_protocol(model, protocol.model_copy(update={"parameters": rules}), comment)
    reasons = {study: outliers[n] for n, study in enumerate(exams) if n in outliers}
    return saved._replace(exclusions={id: reasons[s] for id, s in studies.items() if s in reasons})


def save_protocol(
    model: BaselineModel, protocol: AcquisitionProtocol, comment: str
) -> FittedBaseline:
    """Write `protocol` to `model.path`, with `comment` at the top."""
    text = format_protocol_toml(protocol, comment)
    model.directory.mkdir(exist_ok=True)
    write_durably(model.path, text.encode())
    return FittedBaseline(compute_digest(text)[:12], {}, text)
