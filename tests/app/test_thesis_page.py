from pathlib import Path


def test_the_results_page_shows_what_the_stored_seeds_give(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "thesis")
    import page

    text = page.PAGE.read_text()
    assert page.with_tables(text) == text
    assert page.with_tables(text.replace("| no-aux, 5 seeds |", "| no-aux, 6 seeds |")) == text
