"""The limits between groups on any model, as earlier releases stored them."""
