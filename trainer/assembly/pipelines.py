"""Trains a recipe's pipelines for one gender and one band."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from edge_runtime.arrays import Array
from edge_runtime.model.calibration import Calibration
from edge_runtime.model.embedder import Embedder
from edge_runtime.model.pipeline import Branch, Pipeline
from trainer.assembly.channel_whitening import whitened
from trainer.assembly.cohort import with_floors
from trainer.assembly.embedders import EmbedderTrainer
from trainer.assembly.frame_branches import FrameTrainer
from trainer.calibration.development import Development
from trainer.calibration.fitting import Judged, as_guarded_as, carried_over, fit_calibration, judge
from trainer.calibration.margin import admitting_margin
from trainer.calibration.metrics import eer
from trainer.calibration.voices import with_voice_bars
from trainer.estimators.fusion import grid_search
from trainer.jobs.progress import note
from trainer.recipe import Recipe


class TrainedBranch(NamedTuple):
    """`scores` are those of the development trials."""

    branch: Branch
    scores: Array


class TrainedPipeline(NamedTuple):
    """`judged` and `eer` are of the development trials."""

    pipeline: Pipeline
    judged: Judged
    eer: float


class PipelineTrainer:
    """Each branch and pipeline is trained once, however many systems name it."""

    def __init__(
        self,
        recipe: Recipe,
        label: str,
        development: Development,
        embedders: EmbedderTrainer,
        frames: FrameTrainer | None,
    ) -> None:
        self.recipe, self.label, self.development = recipe, label, development
        self.embedders, self._frames = embedders, frames
        self.pipeline = cache(self._fit_pipeline)
        self.branch = cache(self._fit_branch)

    def fuse(self, name: str, scorers: tuple[str, ...]) -> TrainedPipeline:
        """A pipeline of these systems' branches, weighted and calibrated."""
        branches, development = list(map(self.branch, scorers)), self.development
        trials = development.trials
        scores, weights = np.array([each.scores for each in branches]), np.ones(1)
        if packaged := self.embedders.packaged(scorers):
            kept = replace(packaged, name=name, second_opinion=None)
            return self._tried(kept, np.array(kept.weights) @ scores, ", as packaged")
        earlier = self.embedders.earlier(scorers)
        tried = trials, development.quality, development.pairs
        if earlier and not trials.has_new_words.any():
            # A new fit would forget what impostors gain by saying the owner's words. The earlier
            # one still holds, since training draws the vectors back to their old places.
            weights = np.array(earlier.weights)
            calibration = carried_over(earlier.calibration, fused := weights @ scores, *tried)
        else:
            if len(branches) > 1:
                weights = grid_search(scores, trials.is_target, trials.crowds)
            fused, refusals = weights @ scores, self.recipe.development.word_refusals
            calibration = fit_calibration(fused, *tried, refusals)
        if earlier:
            calibration = self._as_strict_as(earlier, calibration, fused)
        parts = tuple(each.branch for each in branches)
        pulls = weights * scores[:, ~trials.is_target].std(axis=1)
        shares = ", ".join(f"{share:.0%}" for share in pulls / (pulls.sum() + 1e-12))
        fusion = f", fused as {shares}" if len(parts) > 1 else ""
        return self._tried(
            Pipeline(name, parts, tuple(weights.tolist()), calibration), fused, fusion
        )

    def report(self, name: str, judged: Judged, remark: str = "") -> float:
        """Print the development figures, and return the EER."""
        trials = self.development.trials
        error = eer(judged.ratios, trials.is_target)
        note(
            f"{self.label} {name}: development EER {error:.2%}, {judged.admitted(trials):.2%} of "
            f"impostors admitted, {judged.refused(trials):.1%} of owners refused{remark}"
        )
        return error

    def _tried(self, pipeline: Pipeline, scores: Array, remark: str) -> TrainedPipeline:
        calibration, development = pipeline.calibration, self.development
        judged = judge(calibration, scores, development.trials, development.quality)
        error = self.report(pipeline.name, judged, f", margin {calibration.margin:.2f}{remark}")
        return TrainedPipeline(pipeline, judged, error)

    def _as_strict_as(self, earlier: Pipeline, new: Calibration, scores: Array) -> Calibration:
        """The earlier model's margin covers voices and words that this corpus may lack. So the
        new one admits no more of this corpus's impostors than that did."""
        development = self.development
        tried = development.trials, development.quality
        before = np.array(earlier.weights) @ list(map(development.scores, earlier.branches))
        judged = judge(earlier.calibration, before, *tried)
        new, share = as_guarded_as(judged, new, scores, *tried), judged.admitted(development.trials)
        more = admitting_margin(judge(new, scores, *tried).excess, development.trials, share)
        return replace(new, margin=new.margin + max(more, 0.0))

    def _fit_pipeline(self, name: str) -> TrainedPipeline:
        trained = self.fuse(name, self.recipe.scorers_of(name))
        scenes, listener = self.development.hearing.scenes, self.embedders.listener
        return trained._replace(pipeline=with_voice_bars(trained.pipeline, scenes, listener))

    def _fit_branch(self, name: str) -> TrainedBranch:
        frames = self._frames if name in self.recipe.on_frames else None
        branch = frames.branch(name) if frames else self.embedders.branch(name)
        floor = self.recipe.sizes(name, bool(frames and frames.telephone)).cohort.floor
        if floor and branch.cohort.method == "s":
            claims = self.development.hearing.evidence(branch.encoder, branch.scorer.needs_frames)
            branch = replace(
                branch, cohort=with_floors(branch.cohort, branch.scorer, claims, floor)
            )
        if branch.encoder is self.embedders.given.outside and branch.cohort.method == "none":
            return TrainedBranch(*whitened(branch, self.development))
        trained = TrainedBranch(branch, self.development.scores(branch))
        earlier = self.embedders.earlier([name])
        if earlier and earlier.branches[0].encoder is not branch.encoder:
            old = self.embedders.branch_of(name, cast(Embedder, earlier.branches[0].encoder))
            kept = TrainedBranch(old, self.development.scores(old))
            before, after = self._calibrated_eer(kept.scores), self._calibrated_eer(trained.scores)
            if before < after:
                note(f"kept the earlier {name} embedder: EER {before:.2%}, against {after:.2%}")
                return kept
        return trained

    def _calibrated_eer(self, scores: Array) -> float:
        trials, quality = self.development.trials, self.development.quality
        calibration = fit_calibration(scores, trials, quality, self.development.pairs)
        return eer(judge(calibration, scores, trials, quality).ratios, trials.is_target)
