"""The VAE family: tells an attack on sensor readings from a physical fault."""
