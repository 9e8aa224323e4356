"""Other libraries on our tasks. Only the peers' own environment can import most of these."""
