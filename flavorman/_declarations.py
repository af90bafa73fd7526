"""`load(declarations=...)`: another Engine over the same library, with more C bound."""

from flavorman import _receipt, _stamps
from flavorman._forks import defer_forks
from flavorman._opening import Engine, opening_lock

_engines: "dict[tuple[Engine, str], Engine]" = {}


def with_declarations(engine: Engine, declarations: str) -> Engine:
    known_as = engine, str(declarations)
    if known_as not in _engines:
        with defer_forks, opening_lock():
            keys = _receipt.keys_for((engine.path, engine._plan["binding"], declarations))
            process = _stamps.view_of_process()
            binding = _receipt.find(keys, process)
        if binding is None:
            with defer_forks:
                from flavorman._cold.like_start import LikeStart
            like = LikeStart(keys, process)
            if (binding := like.content()) is None:
                with defer_forks:
                    from flavorman._cold import start as cold
                binding = cold.bind_more(engine, declarations, like)
        with defer_forks:
            _engines.setdefault(known_as, Engine(engine._plan | {"binding": binding}))
    return _engines[known_as]
