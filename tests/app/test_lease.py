"""The lease of an object store, which works on any files."""

import pytest
from servers import wait_until

from repscope.ray_app.storage import locks
from repscope.ray_app.storage.files import Files
from repscope.ray_app.storage.store import Store


def test_a_run_that_was_taken_over_writes_no_more_and_leaves_the_others_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_RENEW_SECONDS", 0.05)
    store, other = Store(tmp_path), Files(tmp_path)
    with locks._leased(store):
        first = other.read(".lock")
        wait_until(lambda: other.read(".lock") != first, 10)
        store.write("run.json", b"ours")
        wait_until(lambda: other.write(".lock", b"another's") or store.is_taken_over, 10)
        for change in (lambda: store.write("run.json", b""), lambda: store.remove("run.json")):
            with pytest.raises(OSError, match="another run took over"):
                change()
    assert other.read(".lock") == b"another's" and other.read("run.json") == b"ours"
