"""VANET-DDoSNet++: DDoS from each sender's last ten records."""
