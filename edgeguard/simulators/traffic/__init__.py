"""Labelled packet captures: floods, among honest traffic that looks like them. Nothing is sent."""

from edgeguard.simulators.traffic.addresses import address_names, packed_address
from edgeguard.simulators.traffic.baseline import simple_rule
from edgeguard.simulators.traffic.flows import flows_of, write_flows
from edgeguard.simulators.traffic.pcap import frames, write_labels, write_scene
from edgeguard.simulators.traffic.scene import (
    ACTIVITIES,
    ATTACKS,
    Conditions,
    Scene,
    attack_scene,
    simulate_scene,
)
from edgeguard.simulators.traffic.view import VIEWS

__all__ = [
    "ACTIVITIES",
    "ATTACKS",
    "VIEWS",
    "Conditions",
    "Scene",
    "address_names",
    "attack_scene",
    "flows_of",
    "frames",
    "packed_address",
    "simple_rule",
    "simulate_scene",
    "write_flows",
    "write_labels",
    "write_scene",
]
