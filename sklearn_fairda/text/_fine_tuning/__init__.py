"""Training a pretrained text encoder together with its head."""
