"""GraphFedAI: DDoS on a graph of hosts."""
