"""Playing episodes and summarising them."""
