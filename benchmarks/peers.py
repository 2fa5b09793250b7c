"""The systems that a claim is timed against. None is a dependency of edge-verify."""

import os
import subprocess
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import sherpa_onnx
import soundfile
import torch
from measuring import usage
from torch import nn

Embedder = Callable[[np.ndarray], object]


def resemblyzer() -> Embedder:
    """The encoder alone, without Resemblyzer's own voice detection, which flatters it."""
    with warnings.catch_warnings(action="ignore"):
        from resemblyzer import VoiceEncoder

    torch.set_num_threads(1)
    return VoiceEncoder("cpu", verbose=False).embed_utterance


def _layer(inputs: int, outputs: int, width: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv1d(
        inputs, outputs, width, dilation=dilation, padding=dilation * (width // 2)
    )
    return nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm1d(outputs))


class _Block(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.entry, self.exit = _layer(512, 512), _layer(512, 512)
        self.scales = nn.ModuleList(_layer(64, 64, 3, dilation) for _ in range(7))
        self.gate = nn.Sequential(
            nn.Conv1d(512, 128, 1), nn.ReLU(), nn.Conv1d(128, 512, 1), nn.Sigmoid()
        )

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        first, *others = self.entry(frames).split(64, dim=1)
        parts = [first]
        for scale, part in zip(self.scales, others, strict=True):
            parts.append(scale(part + parts[-1]))
        mixed = self.exit(torch.cat(parts, dim=1))
        return frames + mixed * self.gate(mixed.mean(dim=2, keepdim=True))


class _Ecapa(nn.Module):
    """The shape of ECAPA-TDNN with 512 channels (Desplanques et al., 2020): 6.2 million weights."""

    def __init__(self) -> None:
        super().__init__()
        self.entry, self.merge = _layer(80, 512, 5), _layer(1536, 1536)
        self.blocks = nn.ModuleList(_Block(dilation) for dilation in (2, 3, 4))
        self.attention = nn.Sequential(nn.Conv1d(4608, 128, 1), nn.Tanh(), nn.Conv1d(128, 1536, 1))
        self.exit = nn.Linear(3072, 192)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        outputs = [self.entry(features.transpose(1, 2))]
        for block in self.blocks:
            outputs.append(block(outputs[-1]))
        frames = self.merge(torch.cat(outputs[1:], dim=1))
        context = [
            moment.expand_as(frames) for moment in self._moments(frames, 1 / frames.shape[2])
        ]
        weights = self.attention(torch.cat([frames, *context], dim=1)).softmax(dim=2)
        return self.exit(torch.cat(self._moments(frames, weights), dim=1).squeeze(2))

    @staticmethod
    def _moments(frames: torch.Tensor, weights: torch.Tensor | float) -> list[torch.Tensor]:
        mean = (weights * frames).sum(dim=2, keepdim=True)
        return [mean, ((weights * (frames - mean) ** 2).sum(dim=2, keepdim=True) + 1e-6).sqrt()]


def sherpa_ecapa(work: Path) -> Embedder:
    """With random weights, so it shows cost alone."""
    path = work / "ecapa.onnx"
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {1: "frames"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(_Ecapa().eval(), (torch.zeros(1, 300, 80),), path, dynamo=False, **names)
    model = onnx.load(path)
    facts = {"framework": "wespeaker", "language": "none", "normalize_samples": "0"}
    onnx.helper.set_model_props(model, facts | {"sample_rate": "16000", "output_dim": "192"})
    onnx.save(model, path)
    settings = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(path), num_threads=1)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(settings)

    def embed(samples: np.ndarray) -> object:
        stream = extractor.create_stream()
        stream.accept_waveform(16000, samples)
        stream.input_finished()
        return extractor.compute(stream)

    return embed


def kaldi_claim(
    prefix: Path, speech: np.ndarray, claim: np.ndarray, work: Path
) -> tuple[float, float]:
    """Warm milliseconds and peak MiB of an i-vector at 1024 x 38 x 500, with an untrained T.

    Warm time is what one more claim adds to a run, so loading the models is not counted.
    """
    os.environ["PATH"] += f":{prefix / 'bin'}"
    soundfile.write(work / "speech.wav", speech, 16000)
    soundfile.write(work / "claim.wav", claim, 16000)
    features = (
        "compute-mfcc-feats --num-ceps=19 --dither=0 scp:{} ark:- | add-deltas --delta-order=1 "
        "ark:- ark:- | apply-cmvn-sliding --center=true ark:- ark:feats"
    )
    (work / "speech.scp").write_text("speech speech.wav\n")
    setup = (
        f"{features.format('speech.scp')} && gmm-global-init-from-feats --num-gauss=1024 "
        "--num-iters=4 --num-threads=1 ark:feats ubm && gmm-global-to-fgmm ubm full && "
        "ivector-extractor-init --ivector-dim=500 --use-weights=false full extractor"
    )
    subprocess.run(setup, shell=True, cwd=work, check=True, capture_output=True)
    script = (
        f'cd "$1" && {features.format("claims.scp")} && gmm-global-get-post --n=20 '
        "--min-post=0.025 ubm ark:feats ark:post && ivector-extract extractor ark:feats "
        "ark:post ark:iv"
    )
    runs = []
    for count in (1, 101):
        (work / "claims.scp").write_text("".join(f"c{n:03} claim.wav\n" for n in range(count)))
        runs.append(usage("sh", "-c", script, "sh", work))
    return 10 * (runs[1].cpu_seconds - runs[0].cpu_seconds), runs[0].peak_mib
