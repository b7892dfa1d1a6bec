import json

import numpy as np
import pandas as pd
import pytest

from analysis import measure


@pytest.fixture
def table():
    generator = np.random.default_rng(0)
    x, following, values = generator.normal(size=(3, 30, 3))
    parts = [pd.DataFrame(own).add_prefix(name) for name, own in (("f", x), ("next_f", following), ("Q_", values))]
    return (
        pd.concat(parts, axis=1)
        .assign(action=np.arange(30) % 3, reward=x[:, 0] > 0, speed=x[:, 1] * 2)
        .astype({"reward": int})
    )


def test_a_full_table_gives_the_python_result(repscope, table, tmp_path):
    table.to_csv(tmp_path / "steps.csv")
    found = json.loads(
        repscope("measure", tmp_path / "steps.csv", "--target=speed", "--largest-lipschitz=99", "--json").stdout
    )
    x, following, values = np.hsplit(table.iloc[:, :9].to_numpy(), 3)
    steps = {"next_features": following, "values": values, "actions": table.action, "rewards": table.reward}
    expected = measure(x, **steps, targets={"speed": table.speed}, largest_lipschitz=99).to_dict()
    assert found.pop("needs") == expected.pop("needs") == {} and found == pytest.approx(expected)


def test_sequential_rows_stop_at_the_end_of_an_episode(repscope, tmp_path):
    (tmp_path / "walk.csv").write_text("episode,u1,u2\n1,0,0\n1,1,0\n1,2,0\n2,50,0\n2,51,0\n")
    found = json.loads(repscope("measure", tmp_path / "walk.csv", "--sequential", "--json").stdout)
    assert found["dynamics_awareness"] == pytest.approx(1 - 1 / (2 * (1 + 50 + 49) / 9))


def test_bare_features_name_what_is_missing(repscope, tmp_path):
    np.save(tmp_path / "x.npy", np.eye(4))
    text = repscope("measure", tmp_path / "x.npy").stdout
    assert (
        "orthogonality              1.000000" in text and "diversity                  needs the action values" in text
    )
    np.save(tmp_path / "x.npy", np.full((4, 2), np.nan))
    assert "x.npy: features is nan in row 1" in repscope("measure", tmp_path / "x.npy", status=2).stderr
