"""STAG-GuardNet: coordinated DDoS across EV charging stations."""
