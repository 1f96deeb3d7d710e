import pytest


@pytest.fixture
def no_plots(monkeypatch):
    """For tests that do not look at them: they take most of the time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, f, **__: f.write("<svg/>"))
