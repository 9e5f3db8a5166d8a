"""The Bios and Toxicity study of Mukherjee, Petersen, Yurochkin and Sun (2022)."""
