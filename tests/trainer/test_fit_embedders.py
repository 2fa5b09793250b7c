import re

import numpy as np
import pytest

from edge_runtime import Verifier
from edge_runtime.store import files
from export.cli import main as edge_export
from tests.outside_models import made_up_model
from trainer.cli import main as edge_train
from trainer.jobs.cache import digest
from trainer.recipe import recipe_path

TINY = "steps = 2\ngroups = 1\nspeeds = [1.0]\nwidth = 32\npooled = 32\nsize = 16"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("embedders") / "cache"


@pytest.fixture
def run(toy_corpus, cache, tmp_path):
    """Fits a built-in recipe, on few channels and with these changes to its text."""

    def fit(name, *options, changes=()):
        text = recipe_path(name).read_text()
        for pattern, new in [(r"\[development\]", "[development]\nchannels = 3"), *changes]:
            text = re.sub(pattern, new, text)
        (tmp_path / "mine.toml").write_text(text)
        paths = f"--recipe={tmp_path / 'mine.toml'}", f"--output={tmp_path / 'model.npz'}"
        return edge_train(
            ["fit", str(toy_corpus), *paths, f"--cache={cache}", "--jobs=1", *options]
        )

    return fit


def training(settings):
    section = r"(?s)\[embedder\].*?\n\n", f"[embedder]\n{settings}\n\n"
    return [section, ("least_speakers = 200", ""), ("share = 0.18", "share = 0.4")]


def by_feature(system):
    return {pipeline.feature: pipeline for pipeline in system.pipelines}


@pytest.fixture(scope="module")
def packaged():
    return by_feature(files.load_bundle(files.PACKAGED_BUNDLE).system)


def test_the_default_recipe_trains_both_features_and_caches_no_frames(run, cache, tmp_path):
    assert run("default", changes=[*training(TINY), ('"voice-"', '"linda"')]) == 0
    model = files.load(tmp_path / "model.npz")
    assert model.recipe == "mine"
    switched, *others = model.systems
    assert [system.name for system in others] == ["mfcc", "modgdf", "both"]
    assert by_feature(switched).keys() == {"mfcc", "modgdf"}
    for pipeline in switched.pipelines:
        assert pipeline.second_opinion.pipeline.feature == "mfcc+modgdf"
        members, size = pipeline.branches[0].cohort.probes.shape
        assert size == 16
        assert 4 <= members <= 11  # of 14 training speakers, less linda's
    assert not list(cache.glob("*/frames-*"))


def test_a_small_corpus_keeps_the_packaged_pipelines(run, packaged, tmp_path, capsys):
    assert run("default") == 0
    assert "kept the packaged embedders" in capsys.readouterr().err
    kept = by_feature(files.load(tmp_path / "model.npz").systems[0])
    assert [digest(kept[name]) for name in packaged] == [*map(digest, packaged.values())]


def test_an_outside_model_becomes_the_packaged_pipelines_second_opinion(
    run, packaged, voices, tmp_path
):
    made_up_model(tmp_path / "outside.onnx")
    assert run("outside", f"--embedder={tmp_path / 'outside.onnx'}") == 0
    model = files.load(tmp_path / "model.npz")
    for feature, pipeline in by_feature(model.systems[0]).items():
        assert digest(pipeline.branches) == digest(packaged[feature].branches)
        assert digest(pipeline.calibration) == digest(packaged[feature].calibration)
        assert pipeline.second_opinion.pipeline.feature == f"{feature}+outside"
    assert model.credits == files.load(files.PACKAGED_BUNDLE).credits != ""
    assert model.systems[-1].pipelines[0].feature == "outside"

    assert edge_export([str(tmp_path / "model.npz"), f"--output={tmp_path / 'b.npz'}"]) == 0
    verifier = Verifier(tmp_path / "b.npz")
    verifier.enroll("linda", *voices.glob("linda/enroll-*"))
    owner, stranger = (
        verifier.verify("linda", voices / n / "claim-1.flac") for n in ("linda", "john")
    )
    assert owner.score > 0 > stranger.score
    assert not stranger


def test_options_that_the_recipe_or_the_corpus_cannot_serve_are_refused(
    run, toy_model_path, tmp_path, capsys
):
    made_up_model(tmp_path / "outside.onnx")
    for recipe, options, message in [
        ("default", ["--from=default"], "at least 200 speakers, and the corpus has 24"),
        ("default", [f"--from={toy_model_path}"], "has no embedder"),
        ("default", [f"--embedder={tmp_path / 'outside.onnx'}"], "leave out --recipe"),
        ("outside", [], "name its file with --embedder"),
    ]:
        assert run(recipe, *options) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "model.npz").exists()


def test_going_on_keeps_the_earlier_embedders_if_it_harms_them_and_is_no_laxer(
    run, packaged, tmp_path, monkeypatch, capsys
):
    def admitted():
        return float(re.search(r"\] mfcc: .*?([\d.]+)% of impostors", capsys.readouterr().err)[1])

    monkeypatch.setattr("trainer.fit.LEAST_SPEAKERS_TO_GO_ON", 8)
    harmful = training("steps = 3\ngroups = 1\nspeeds = [1.0]\nlearning_rate = 5.0")
    as_packaged = [*harmful, ('scorer = "embedder"', 'scorer = "packaged"')]
    assert run("default", changes=as_packaged) == 0
    before = admitted()
    assert run("default", "--from=default", changes=harmful) == 0
    assert admitted() <= before
    for feature, pipeline in by_feature(files.load(tmp_path / "model.npz").systems[0]).items():
        old, new = (each.branches[0].encoder for each in (packaged[feature], pipeline))
        np.testing.assert_array_equal(new.projection.matrix.dense, old.projection.matrix.dense)
        # The corpus has no shared words, so it cannot say how to guard a passphrase.
        earlier = packaged[feature].calibration
        np.testing.assert_array_equal(pipeline.calibration.weights, earlier.weights)
        assert pipeline.calibration.margin >= earlier.margin
