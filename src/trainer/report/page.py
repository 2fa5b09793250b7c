"""Sorts an evaluation's rows into groups that are worth comparing, and fills the template."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from edge_runtime.bundle import Bundle
from edge_runtime.model import Model
from edge_runtime.names import printable
from trainer.evaluation import SWITCHED, Result
from trainer.lists import TrialSet
from trainer.report import plots
from trainer.report.maps import SpeakerMaps, speaker_maps
from trainer.report.switching import GENDERS, shares

PAGE = "index.html"


class Group(NamedTuple):
    """A `switched` system with its candidates and references, or else some unrelated systems."""

    title: str
    switched: Result | None
    members: Sequence[Result]


class Drawings(NamedTuple):
    """One group's figures. `curves` holds each member's name, colour and whether it is dashed."""

    title: str
    curves: Sequence[tuple[str, str, bool]]
    det: Markup
    distributions: Sequence[tuple[str, Markup]]
    speakers: Sequence[SpeakerMaps]


def write_report(
    folder: Path,
    subject: Model | Bundle,
    trials: TrialSet,
    results: Sequence[Result],
    rows: Sequence[Mapping[str, Any]],
) -> Path:
    """`rows` are the figures of `results`. Returns the page's path."""
    groups, figures = list(_groups(results)), {row["system"]: row for row in rows}
    environment = Environment(
        loader=PackageLoader("trainer.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("page.html").render(
        bundle=subject.system.name if isinstance(subject, Bundle) else None,
        credits=subject.credits.splitlines(),
        trials=trials,
        speakers=len(np.unique(trials.model_speaker)),
        rows=rows,
        figures=figures,
        genders={gender: GENDERS[gender] for gender in rows[0]["by_gender"]},
        switches=[(s, list(shares(s, figures, trials))) for _, s, _ in groups if s],
        groups=[_drawings(group, trials) for group in groups],
        colours={"target": plots.TARGET, "impostor": plots.IMPOSTOR},
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PAGE).write_text(text, encoding="utf-8")
    return folder / PAGE


def _groups(results: Sequence[Result]) -> Iterator[Group]:
    grouped = set()
    for switched in (r for r in results if r.kind == SWITCHED and len(r.candidates) > 1):
        names = switched.candidates
        related = [r for r in results if r.kind == "reference" and r.candidates == names]
        members = [*(r for r in results if r.system in names), switched, *related]
        grouped |= {member.system for member in members}
        yield Group(f"{switched.system} and its candidates", switched, members)
    # A bundle of one pipeline would otherwise be drawn twice.
    rest = [r for r in results if r.system not in grouped and r.kind != SWITCHED]
    panels = -(-len(rest) // len(plots.COLOURS))
    for panel in range(panels):
        members = rest[panel * len(rest) // panels : (panel + 1) * len(rest) // panels]
        title = "Other systems" if grouped else "Systems"
        yield Group(f"{title}, {panel + 1} of {panels}" if panels > 1 else title, None, members)


def _drawings(group: Group, trials: TrialSet) -> Drawings:
    title, switched, members = group
    styles = [
        (plots.COLOURS[index % len(plots.COLOURS)], member.kind == "reference")
        for index, member in enumerate(members)
    ]
    pairs = list(zip(members, styles, strict=True))
    deployable = [member for member in members if member.thresholds is not None]
    edges = plots.score_edges([member.scores for member in deployable], trials.is_target)
    mapped = [member for member in deployable if member is not switched]
    return Drawings(
        title,
        [(member.system, *style) for member, style in pairs],
        plots.det_plot([(member.scores, *style) for member, style in pairs], trials.is_target),
        [
            (each.system, plots.score_plot(each.scores, trials.is_target, edges))
            for each in deployable
        ],
        list(speaker_maps(mapped, trials, are_rivals=switched is not None)),
    )
