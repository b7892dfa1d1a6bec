from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("script", "page"), [("page", "thesis-results"), ("follow_up_page", "follow-up-results")])
def test_a_results_page_shows_what_the_stored_seeds_give(monkeypatch, script, page):
    monkeypatch.syspath_prepend(ROOT / "examples" / "thesis")
    module, text = import_module(script), (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    stale = text.replace("-->\n| ", "-->\n| stale")
    assert stale != text and module.with_tables(stale, module.all_tables()) == text
