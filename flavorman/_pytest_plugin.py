"""The `simulated_gpu` fixture. Every run of pytest in the environment imports this, so it imports next to nothing."""

from collections.abc import Callable
from typing import Any

import pytest


@pytest.fixture
def simulated_gpu(tmp_path_factory: pytest.TempPathFactory) -> Callable[[Any], dict[str, str]]:
    """Returns a function that takes a host such as "cu124/sm_80", and returns the variables that simulate it."""

    def variables_for(host: Any) -> dict[str, str]:
        from flavorman import testing

        return testing.simulated_gpu(host, tmp_path_factory.mktemp("driver"))

    return variables_for
