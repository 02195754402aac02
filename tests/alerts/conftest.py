from contextlib import ExitStack

import pytest

from tests.alerts.story import Story
from tests.support.receiver import receiver
from wanledger.core import health


@pytest.fixture
def hook():
    with receiver() as running:
        yield running


@pytest.fixture
def story(new_books, hook, monkeypatch):
    """Starts a story with more configuration. Its receiver `ops` is the hook."""
    monkeypatch.setattr(health, "_trouble", {})
    with ExitStack() as running:
        yield lambda *settings, **options: running.enter_context(Story(new_books, hook, *settings, **options))
