"""What all pages share: the frame, its styles and macros, and the formats."""
