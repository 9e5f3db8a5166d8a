"""The text steps and the fine-tuned classifier, as earlier releases stored them."""

from .registry import State, added, moved, upgrade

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


@upgrade("WordMask", "WordSwap")
def _fewer_first_names(state: State) -> None:
    from ..text._words.lists import GENDER, GenderPairs

    if isinstance(state["words"], str) and state["words"] == "gender":
        state["words"] = GenderPairs(GENDER[: GENDER.index(["greg", "claudia"]) + 1])


@upgrade("FineTunedTextClassifier")
def _weights_by_name_and_no_home(state: State) -> None:
    from .._neural._session import replace_parameters
    from ..text._embeddings.saved import without_home

    if (net := state.get("net_")) is not None:
        names = {weights: name for name, weights in net.module_.named_parameters()}
        replace_parameters(net.optimizer_, names)
        source = state["model_name_or_path"]
        short = repr(without_home(source))
        state["_layout"] = state["_layout"].replace(repr(source), short)
