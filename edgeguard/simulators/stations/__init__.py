"""A city's charging stations, the drones that watch them, and four kinds of DDoS."""

from edgeguard.simulators.stations.city import PERIOD_S, Conditions, Profile
from edgeguard.simulators.stations.readings import simulate_stations

__all__ = ["PERIOD_S", "Conditions", "Profile", "simulate_stations"]
