"""How slices agree on their columns, and how a model reads them from any kind of table."""

import traceback

import numpy as np
import pandas as pd
import pytest

from fedslice.common.errors import UserError
from fedslice.explain.latency.questions import read_rows
from fedslice.federation.latency.data.columns import choose
from fedslice.federation.latency.data.source import Source
from fedslice.federation.latency.data.survey import survey
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.model.schema import Column, Schema
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.tasks import Reply


def kpis(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    users, bandwidth = rng.integers(1, 50, rows), rng.uniform(5, 20, rows).round(2)
    delay = (10 + 8 * users / bandwidth * rng.lognormal(0, 0.03, rows)).round(3)
    return pd.DataFrame({"users": users, "bandwidth": bandwidth, "mean_delay_ms": delay})


def chosen(*frames, **options):
    data = Data(
        frames=dict(zip("abc", frames, strict=False)), **{"target": "mean_delay_ms"} | options
    )
    return choose({source.name: survey(source.read(), data) for source in data.sources()}, data)


def test_features_that_are_not_named_are_chosen_and_announced():
    frame, steps = kpis(), np.arange(300)
    frame = frame.assign(
        time=1.7e9 + steps,
        sent=1.7e12 + 50 * steps,
        day="2024-01-31",
        cellId=steps % 7,
        row=steps,
        lat99=frame.mean_delay_ms * 2 + frame.users,
        max_delay_ms=frame.mean_delay_ms + 40,
        seconds=frame.mean_delay_ms / 1000,
        mean_sinr_db=steps % 11,
        cpu_time=steps % 5,
        grid=steps % 3,
        p1=steps % 4,
        lat=steps % 13,
    )
    said = []
    data = Data(
        frames={"a": frame.assign(extra=1), "b": frame.rename(columns=str.upper).iloc[:, ::-1]},
        target="mean_delay_ms",
    )
    with open_federation(data, notify=said.append, in_process=True):
        pass
    assert said == [
        "Features taken: bandwidth, cpu_time, grid, lat, mean_sinr_db, p1, users.",
        "Not taken (a timestamp): time, sent, day.",
        "Not taken (an identifier): cellId.",
        "Not taken (a row counter): row.",
        "Not taken (a statistic of the target's own measurement): lat99, max_delay_ms.",
        "Not taken (a copy of the target): seconds.",
        "Not taken (not in every file): extra.",
    ]


def test_a_column_that_nobody_named_is_passed_over_and_stops_nothing():
    rows = np.arange(300)
    frame = kpis().assign(
        RNTI=70 + rows % 3,
        requests_total=kpis().users.cumsum(),
        octets=kpis(seed=1).users.cumsum(),
        rarely=np.where(rows % 100, np.nan, rows),
        ping="-",
        typo=np.where(rows == 5, "many", rows % 9),
        huge=1e300,
        tenant="iot",
        **{"CPU load index": rows % 4, "mode": ["4G", "5G"] * 150, "": rows % 2},
    )
    choice = chosen(frame)
    assert choice.schema.feature_names == ("bandwidth", "CPU load index", "mode", "users")
    assert choice.passed_over == {
        f"the column in position {frame.shape[1]}": "no name",
        "RNTI": "an identifier",
        "requests_total": "a running counter",
        "octets": "a running counter",
        "rarely": "too many empty cells",
        "ping": "too many empty cells",
        "typo": "the table 'a', row 5, column 'typo': 'many' is not a number",
        "huge": "the table 'a', row 0, column 'huge': '1e+300' is past the limit of 1e+18",
        "tenant": "one text in all of a slice's rows",
    }
    with pytest.raises(UserError, match="'many' is not a number"):
        chosen(frame, features=["users", "typo"])


def test_a_column_that_would_cost_a_slice_or_many_rows_is_passed_over():
    frame = kpis().assign(
        tenant=["iot", "video", "voice"] * 100,
        frame_rate=[np.nan, 25, 30] * 100,
        alarm=["minor", "major", "minor", None] * 75,
    )
    assert chosen(frame, slice_column="tenant").schema.feature_names == ("bandwidth", "users")


def test_a_load_that_is_ramped_up_is_no_counter():
    ramp = pd.DataFrame({"users": 7 * np.arange(300) + 5, "mean_delay_ms": np.arange(300) ** 1.5})
    assert chosen(ramp).schema.feature_names == ("users",)


def test_slices_in_different_units_hold_the_same_values(slices_of):
    mib, delay_ms = 200 + 13 * np.arange(30), 5.0 + np.arange(30) ** 2
    frames = {
        "a": pd.DataFrame({"memory": [f"{size}Mi" for size in mib], "delay_ms": delay_ms}),
        "b": pd.DataFrame({"memory": mib * 2**20, "Delay (s)": delay_ms / 1000}),
        "c": pd.DataFrame({"memory [GiB]": mib / 1024, "delay_us": delay_ms * 1000}),
    }
    for own in slices_of(Data(frames=frames, target="delay")):
        parts = own.training, own.validation, own.test
        np.testing.assert_allclose(np.sort(np.hstack([p.target for p in parts])), delay_ms)
        np.testing.assert_allclose(
            np.sort(np.hstack([p.features[:, 0] for p in parts])), mib * 2**20
        )


def test_units_that_cannot_be_converted_are_named_with_their_slices():
    frames = kpis().assign(cpu=["20%", "30%"] * 150), kpis().assign(cpu=[0.2, 0.3] * 150)
    message = "'cpu' is in % in slice 'a' and has no unit in slice 'b'"
    assert chosen(*frames).passed_over == {"cpu": message}
    for named in ({"features": ["cpu"]}, {"controls": ["cpu"]}):
        with pytest.raises(UserError, match=message):
            chosen(*frames, **named)


SECRET = "imsi-208930000000001"
SOUND_ROWS = "".join(f"{users},{users % 7},{users % 2},a\n" for users in range(30))
TELLING_FILES = {
    "no header": (f"{SECRET},b,c,3\n{SOUND_ROWS}", "no column 'delay'"),
    "a short row": (f"users,delay,x,y\n{SOUND_ROWS}1,{SECRET}\n", "row 32"),
    "in the target": (f"users,delay,x,y\n{SOUND_ROWS}1,{SECRET},1,a\n", "row 32, column 'delay'"),
    "among numbers": (f"users,delay,x,y\n{SOUND_ROWS}1,2,{SECRET},a\n", "row 32, column 'x'"),
    "a common text": ("users,delay,x,y\n" + SOUND_ROWS + f"1,2,1,{SECRET}\n" * 9, "'y'"),
}


@pytest.mark.parametrize("case", TELLING_FILES)
@pytest.mark.parametrize("resource", ["their-node", None])
def test_only_a_file_that_the_user_named_is_quoted(tmp_path, case, resource):
    text, where = TELLING_FILES[case]
    (tmp_path / "theirs.csv").write_text(text)
    source = Source("theirs", tmp_path / "theirs.csv", resource)
    try:
        sent = repr(survey(source.read(), Data([source.rows], target="delay")))
    except UserError:
        sent = traceback.format_exc()  # Ray sends the whole chain of causes
    assert where in sent
    assert (SECRET in sent) == (resource is None)


def test_categories_are_the_common_values_of_all_slices():
    north = kpis().assign(region=["north"] * 200 + ["East"] * 96 + ["Alice's flat"] * 4)
    south = kpis().assign(region=["south", "EAST"] * 150)
    notes = [f"call {row}" for row in range(300)]
    choice = chosen(north.assign(note=notes), south.assign(note=notes))
    assert choice.schema.features[1].categories == ("EAST", "north", "south")
    assert choice.passed_over == {"note": "text with many or rare values"}


def test_every_kind_of_table_gives_one_array(tmp_path):
    schema = Schema(Column("delay"), (Column("users"), Column("mode", categories=("5G", "LTE"))))
    frame = pd.DataFrame(
        {
            "Mode": ["lte", " 5\N{FULLWIDTH LATIN CAPITAL LETTER G}", "NR", None],
            "other": 0,
            "users": [1, 2, 3, 4],
        }
    )
    frame.to_csv(tmp_path / "rows.csv", index=False)
    expected = np.array([[1, 1], [2, 0], [3, -1], [4, np.nan]])
    for rows in (frame, str(tmp_path / "rows.csv"), expected, expected.tolist()):
        np.testing.assert_array_equal(schema.feature_array(rows), expected)
    for row in (frame.iloc[0], {"users": "1", "mode": "LTE"}):
        assert schema.feature_array(row).tolist() == [[1, 1]]
    assert read_rows([{"users": 1, "mode": "LTE"}], schema).tolist() == [[1, 1]]
    for wrong in (np.ones((4, 3)), np.ones(2)):
        with pytest.raises(UserError, match=r"takes \(rows, 2\), with the columns users, mode"):
            schema.feature_array(wrong)


def test_the_time_column_is_one_that_every_table_can_give():
    timed = kpis().assign(at=pd.date_range("2026-03-02", periods=300, freq="min"))
    assert chosen(timed, timed.copy()).schema.time_column == "at"
    assert chosen(timed, kpis()).schema.time_column is None
    assert chosen(kpis().assign(time="soon")).schema.time_column is None
    assert chosen(kpis().assign(time=kpis(seed=1).bandwidth)).schema.time_column is None


def test_one_frame_is_one_slice_unless_it_is_to_be_divided(slices_of):
    frames = {"all": kpis().assign(Tenant=["iot", "video"] * 150)}
    for options, names in [({}, ["all"]), ({"slice_column": "tenant"}, ["iot", "video"])]:
        data = Data(frames=frames, target="mean_delay_ms", **options)
        assert [each.name for each in slices_of(data)] == names
    schema = chosen(frames["all"], slice_column="tenant").schema
    assert (schema.slice_column, schema.feature_names) == ("Tenant", ("bandwidth", "users"))


def test_frames_reach_slices_in_ray_actors(ray_running):
    data = Data(frames={"north": kpis(100), "south": kpis(200)}, target="mean_delay_ms")
    with open_federation(data) as (federation, _):
        told = federation.run(lambda own: Reply(open=len(own.training))).open
    assert told == {"north": 70, "south": 140}


def test_one_file_under_two_names_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    (tmp_path / "soft.csv").symlink_to("a.csv")
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "a.csv")
    for other in ("a.csv", "soft.csv", "hard.csv", f"../{tmp_path.name}/a.csv"):
        with pytest.raises(UserError, match="one file is given twice"):
            Data([tmp_path / "a.csv", f"{tmp_path}/{other}"], target="b").sources()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slices: [{name: a, path: a.csv, node: x}]", "slices.0.node: unknown key"),
        (
            "slices: [{name: a, path: a, resource: x}, {name: a, path: b, resource: x}]",
            "name a is given 2",
        ),
        ("slices: [{name: a, path: absent.csv}]", "absent.csv does not exist"),
        ("slices: [", "cannot read"),
    ],
)
def test_a_bad_federation_file_is_named(tmp_path, text, message):
    (tmp_path / "federation.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        Data(federation_file=tmp_path / "federation.yaml", preset="amf").sources()
