"""Networks: one training loop that takes any penalty, and its presets."""
