"""Exact certificates for trees.

``readers`` puts each library's trees into the arrays of ``nodes``, and ``model`` adds
the steps before them and the threshold after them. ``options`` cuts each changed column
into the parts that the trees tell apart, and ``search`` bounds the boxes of those
parts. ``decide`` runs the search, and has ``predict`` confirm what it finds.
"""
