import pytest


@pytest.fixture(autouse=True)
def fresh():
    import torch  # `make test` reads this file too, and has no torch.

    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield
