"""The text steps and the fine-tuned classifier, as earlier releases stored them."""

from .registry import added, moved

moved(
    "_neural._text_classifier",
    "text._fine_tuning.classifier",
    "FineTunedTextClassifier",
)
moved("_neural._text_model", "text._fine_tuning.model", "TextNetwork", "TokenEncoder")
moved("counterfactuals._words", "text._words.swap", "WordSwap")
moved("text._encoder", "text._embeddings.encoder", "SentenceEncoder")
moved("text._mask", "text._words.mask", "WordMask")

added("WordSwap", language="en")
