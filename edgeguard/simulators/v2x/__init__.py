"""Vehicles that broadcast CAM, BSM and DENM messages, and attackers among them."""

from edgeguard.simulators.v2x.log import write_messages
from edgeguard.simulators.v2x.scenario import Conditions, simulate_road

__all__ = ["Conditions", "simulate_road", "write_messages"]
