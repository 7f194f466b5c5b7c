"""DSTF-GKAN (Wang et al., PLOS One, 2025): finds and locates rogue radios."""
