"""Pretrained text models, their embeddings and the cache of these."""
