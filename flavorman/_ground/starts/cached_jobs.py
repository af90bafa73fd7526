"""Answers a request in the cheapest way: from this node's receipt, from a portable receipt, or from a helper."""

from flavorman._ground import defer_forks, receipts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flavorman._ground.starts.portable_start import PortableStart


def answer_to(request: object, start_cold: "Callable[[PortableStart], Any]") -> "Any":
    """Returns a request's answer from a receipt if one is valid, and otherwise from `start_cold`.

    `start_cold` must work the answer out and write the receipts. `load` takes the same steps, but opens the engine on
    the way.
    """
    answers = []

    def keep(content: "Any") -> bool:
        answers.append(content)
        return True

    if missed := receipts.start_warm(request, keep):
        with defer_forks:
            from flavorman._ground.starts.portable_start import PortableStart
        with PortableStart(*missed) as portable:
            if not portable.adopt(keep):
                return start_cold(portable)
    return answers[0]
