"""Gets a request's answer in the cheapest way: from this node's receipt, from a like machine's, or from a helper."""

from flavorman._ground import defer_forks, receipts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flavorman._ground.starts.portable_start import PortableStart


def answer_to(request: object, start_cold: "Callable[[PortableStart], Any]") -> "Any":
    """`start_cold` works the answer out, and writes the receipts. `load` takes the same steps, but opens on the way."""
    answers = []

    def keep(content: "Any") -> bool:
        answers.append(content)
        return True

    if missed := receipts.start_warm(request, keep):
        with defer_forks:
            from flavorman._ground.starts.portable_start import PortableStart
        with PortableStart(*missed) as like:
            if not like.adopt(keep):
                return start_cold(like)
    return answers[0]
