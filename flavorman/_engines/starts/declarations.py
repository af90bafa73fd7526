"""Implements `load(declarations=...)`, which gives another Engine over the same library with more C bound."""

from flavorman._engines import Engine
from flavorman._ground import defer_forks
from flavorman._ground.starts.cached_jobs import answer_to

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._engines.model.plan import Binding
    from flavorman._ground.starts.portable_start import PortableStart

_engines: "dict[tuple[Engine, str], Engine]" = {}


def with_declarations(engine: Engine, declarations: str) -> Engine:
    """Returns an Engine that also has these declarations bound. The result is cached for the process."""

    def start_cold(portable_start: "PortableStart") -> "Binding":
        with defer_forks:
            from flavorman._engines.starts import cold as cold
        return cold.bind_more(engine, declarations, portable_start)

    known_as = engine, str(declarations)
    if known_as not in _engines:
        binding = answer_to((engine.path, engine._plan["binding"], declarations), start_cold)
        with defer_forks:
            _engines.setdefault(known_as, Engine(engine._plan | {"binding": binding}))
    return _engines[known_as]
