"""The scorers, as earlier releases stored them."""
