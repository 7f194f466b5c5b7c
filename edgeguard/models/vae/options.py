"""The VAE family's settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """A switch for every part, so that an ablation is `--set NAME=false` or `--set NAME=0`."""

    encoder: bool = True  # the attention or recurrent layers; otherwise only their dense parts
    summary: bool = True  # the small LSTM after them
    jumps: bool = True  # the running sum of each sensor's jumps
    relations: bool = True  # each sensor beside what the others say of it
    whitening: bool = True
    trends: bool = True  # real faults are judged by them alone; otherwise by the encoder
    anomaly: bool = True  # the reconstruction error flags a tick too
    groups: str = ""  # of related sensors, as "a,b,c;d,e"; by default found from correlations

    attack: float = 1.0  # weights in the loss
    reconstruction: float = 0.03
    sensor: float = 1.0
    jump: float = 3.0
    relation: float = 1.0
    fault: float = 1.0
    type: float = 2.0
    kl: float = 3e-4
    information: float = 0.003
    orthogonality: float = 0.03
    domain: float = 0.01
    adversarial: float = 0.01  # of vae-gan
    sparsity: float = 1e-5
    trend_sparsity: float = 1e-3

    drift: bool = True  # training scales and shifts the sensors
    gain: float = 0.1  # the most that it scales one with a true zero, as a logarithm
