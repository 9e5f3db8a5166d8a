"""What all results share: their long table, the formats, and the page's frame."""
