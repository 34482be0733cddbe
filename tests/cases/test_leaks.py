"""Leaks that the data shows. Each is found under its usual names, and under names that say nothing."""

import json

import numpy as np
import pyarrow as pa
import pytest

import sqlfeat
from sqlfeat import InputError, cli
from sqlfeat.schema.model import Role, Type
from tests.cases.leaky import DAY, NEVER, START, Shop, as_text, is_chance


def said(result, *words):
    return [warning for warning in result.warnings if all(word in warning for word in words)]


def test_a_flag_follows_the_time_that_decides_it(shop):
    later, is_deleted = shop.ids[shop.happens], shop.happens & (shop.ids % 3 == 0)
    shop.tables["customers"] |= {
        "deleted_at": np.where(is_deleted, shop.afterwards, NEVER),
        "is_deleted": is_deleted,
    }
    shop.tables["plans"] = {
        "customer_id": np.r_[shop.ids, later],
        "valid_from": np.r_[shop.created, shop.afterwards[later]],
        "valid_to": np.r_[shop.afterwards, np.full(len(later), NEVER)],
        "is_current": np.r_[~shop.happens, np.ones(len(later), bool)],
        "price": shop.random.integers(1, 5, shop.size + len(later)),
    }
    result = shop.search()
    assert is_chance(result.test)
    found = shop.resolved()
    assert shop.column(found, "customers", "is_deleted").known_at == shop.name("deleted_at")
    is_current = shop.column(found, "plans", "is_current")
    assert is_current.provenance == "suspect" or is_current.known_at
    assert shop.column(found, "plans", "price").provenance == "dated"


FORMS = {
    "epoch seconds": lambda times: times.astype("M8[s]").astype(int),
    "epoch milliseconds": lambda times: times.astype("M8[ms]").astype(int).astype(float),
    "epoch nanoseconds": lambda times: times.astype("M8[ns]").astype(int),
    "yyyymmdd": lambda times: np.char.replace(times.astype("M8[D]").astype(str), "-", "").astype(int),
    "iso": as_text,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_time_is_read_as_the_database_holds_it(shop, form):
    owners, times = shop.events(rate=0.3)
    shop.tables["tickets"] = {"customer_id": owners, "opened": FORMS[form](times)}
    result = shop.search(windows=["30 days"])
    assert is_chance(result.test)
    tickets = result.task.tables["tickets"]
    assert (tickets.time, tickets.formats) == (shop.name("opened"), {shop.name("opened"): form})


def test_events_whose_only_time_is_their_end(named_shop):
    owners, times = named_shop.events()
    named_shop.tables["calls"] = {"customer_id": owners, "ended_at": times}
    assert named_shop.resolved().schema["calls"].time == "ended_at"


def test_cutoffs_and_events_in_two_units(shop):
    owners, times = shop.events(rate=0.3)
    shop.tables["tickets"] = {"customer_id": owners, "ts": FORMS["epoch seconds"](times)}
    shop.tables["labels"]["cutoff"] = shop.cutoff.astype("M8[ms]").astype(int)
    result = shop.search({"strategy": "all"}, windows=[86_400_000])
    assert is_chance(result.test)
    assert any(name.endswith("_1d") for name in result.plan.features)
    as_of = result.plan.transform(shop.store.source, as_of=1_690_000_000_000)
    assert set(as_of["cutoff"].to_pylist()) == {1_690_000_000_000}


def test_times_that_are_not_on_one_scale_are_refused(named_shop):
    shop, (owners, times) = named_shop, named_shop.events()
    shop.tables["labels"]["cutoff"] = (shop.cutoff - START) // DAY
    shop.tables["tickets"] = {"customer_id": owners, "ts": FORMS["epoch seconds"](times)}
    with pytest.raises(InputError, match="not on one scale"):
        shop.resolved(tables={"customers": {}, "tickets": {"time": "ts"}})


def test_large_numbers_that_are_no_times(shop):
    shop.tables["customers"] |= {
        "phone": shop.random.integers(2e9, 9e9, shop.size),
        "revenue": shop.random.lognormal(21, 1, shop.size),
    }
    assert not shop.resolved().findings.formats


def test_dates_that_are_stored_as_midnights(shop):
    owners, times = shop.events(rate=0.3)
    times[-shop.happens.sum() :] = shop.cutoff[shop.happens]
    shop.tables["tickets"] = {"customer_id": owners, "opened": times.astype("M8[D]").astype("M8[us]")}
    assert is_chance(shop.search().test)


@pytest.mark.parametrize("never", ["1900-01-01", "1970-01-01", "2000-01-01"])
def test_a_time_that_stands_for_never(shop, never):
    shop.tables["customers"]["closed_at"] = np.where(shop.happens, shop.afterwards, np.datetime64(never))
    result = shop.search()
    assert is_chance(result.test)
    assert result.task.tables["customers"].time == shop.name("created_at")


def with_orders(shop):
    """Each customer orders at a rate of their own, which `income` tells, until they leave."""
    rate = shop.random.gamma(2, 4, shop.size)
    owners = np.repeat(shop.ids, shop.random.poisson(rate))
    times, amounts = START + shop.days(0, 260, len(owners)), shop.random.lognormal(3, 0.5, len(owners))
    shop.tables["orders"] = {
        "id": np.arange(len(owners)),
        "customer_id": owners,
        "placed": times,
        "amount": amounts,
    }
    shop.tables["customers"]["income"] = np.round(rate * 1000)
    soon = (times >= shop.cutoff[owners]) & (times < shop.cutoff[owners] + 14 * DAY)
    shop.tables["labels"]["y"] = np.bincount(owners, soon, shop.size) > 0
    return owners, times, amounts


@pytest.mark.parametrize("lag", [0, 9])
def test_a_time_that_is_overwritten(shop, lag):
    owners, times, _ = with_orders(shop)
    latest = shop.created.copy()
    np.maximum.at(latest, owners, times)
    shop.tables["customers"]["lastaccessdate"] = latest + shop.days(0, lag + 1e-9)
    found = shop.resolved()
    assert set(found.leaks) == {("customers", shop.name("lastaccessdate"))}
    assert found.schema["customers"].time == shop.name("created_at")


def test_totals_that_follow_all_of_a_rows_events(shop):
    owners, times, amounts = with_orders(shop)
    liked = np.repeat(np.arange(len(owners)), shop.random.poisson(2, len(owners)))
    shop.tables["votes"] = {"order_id": liked, "cast": times[liked] + shop.days(0, 9, len(liked))}
    counts = np.bincount(owners, minlength=shop.size)
    shop.tables["customers"] |= {
        "total_spent": np.bincount(owners, amounts, shop.size),
        "usual_amount": np.bincount(owners, amounts, shop.size) / np.where(counts, counts, np.nan),
        "reputation": 1
        + 10 * np.bincount(owners[liked], minlength=shop.size)
        + shop.random.integers(0, 15, shop.size),
    }
    found = shop.resolved()
    assert set(found.leaks) == {
        ("customers", shop.name(n)) for n in ("total_spent", "usual_amount", "reputation")
    }
    assert "count of votes of its orders" in found.leaks["customers", shop.name("reputation")]
    assert shop.column(found, "customers", "income").role is Role.NUMBER


def test_a_fee_that_sets_every_bill_is_no_total(shop):
    fee, months = shop.random.uniform(10, 90, shop.size).round(), shop.random.integers(6, 13, shop.size)
    owners = np.repeat(shop.ids, months)
    number = np.concatenate([np.arange(count) for count in months])
    shop.tables["bills"] = {
        "customer_id": owners,
        "sent": START + 30 * number * DAY + shop.days(0, 1, len(owners)),
        "due": fee[owners],
    }
    shop.tables["customers"] |= {"fee": fee, "term": months}
    assert shop.resolved().leaks == {}


@pytest.mark.parametrize("option", [{"fixed": "total_spent"}, {"roles": {"total_spent": "number"}}])
def test_what_the_user_states_wins(named_shop, option):
    owners, _, amounts = with_orders(shop := named_shop)
    shop.tables["customers"]["total_spent"] = np.bincount(owners, amounts, shop.size)
    found = shop.resolved(infer=True, tables={"customers": option})
    assert (found.leaks, found.schema["orders"].time) == ({}, "placed")
    assert found.schema["customers"]["total_spent"].provenance == (
        "fixed" if "fixed" in option else "unproven"
    )


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_near_copy_of_the_target(shop, is_timed):
    shop.tables["customers"]["outcome"] = np.where(shop.random.random(shop.size) < 0.9, shop.y, 1 - shop.y)
    if not is_timed:
        del shop.tables["customers"]["created_at"]
    result = shop.search()
    assert is_chance(result.test)
    assert said(result, f"customers.{shop.name('outcome')} is not read")


@pytest.mark.parametrize("where", ["status", "under the customer", "under the label row"])
def test_what_nothing_dates_is_withheld_and_named(shop, where, tmp_path):
    later = shop.ids[shop.happens]
    if where == "status":
        shop.tables["customers"]["status"] = np.where(shop.happens, "blocked", "active")
        name = f"customers.{shop.name('status')}"
    else:
        link = "customer_id" if where == "under the customer" else "order_id"
        shop.tables["writeoffs"], name = {link: later}, f"writeoffs.{link}"
    options = {}
    if where == "under the label row":
        shop.tables["labels"]["id"] = shop.ids
        options = {"infer": True, "links": [{"from": "writeoffs.order_id", "to": "labels.id"}]}
    result = shop.search(**options)
    result.save(tmp_path)
    facts = json.loads((tmp_path / "result.json").read_text())
    assert (is_chance(facts["test"]), facts["unproven"]) == (True, [])
    assert facts["withheld"][0]["column"] == name and facts["withheld"][0]["gain"] > 0.2
    assert name in repr(result).partition("Questions")[2]


def visits(shop, patients=200, each=6):
    """No time, one label for each patient, and a weight that tells the patient."""
    patient = np.repeat(np.arange(patients), each)
    shop.tables = {
        "labels": {
            "patient_id": patient,
            "doctor_id": shop.random.integers(0, 400, len(patient)),
            "weight": shop.random.normal(70, 9, patients)[patient],
            "y": shop.random.integers(0, 2, patients)[patient],
        },
        "doctors": {"id": np.arange(400), "age": shop.random.integers(30, 60, 400)},
    }
    return patient


def is_chance_for_few(score):
    return abs(score - 0.5) < 0.25  # 2.7 standard errors of 40 patients


def test_no_patient_is_on_both_sides(shop):
    visits(shop)
    result = shop.search(time=None)
    assert is_chance_for_few(result.test)
    assert said(result, "kept on one side")


def test_no_copy_of_a_row_is_on_both_sides(shop):
    few = {name: shop.random.integers(0, 6, 300) for name in ("a", "b", "c", "d")} | {"y": shop.y[:300]}
    shop.tables = {
        "labels": {"id": np.arange(900)} | {name: np.repeat(values, 3) for name, values in few.items()}
    }
    result = shop.search(time=None)
    assert is_chance_for_few(result.test)
    assert said(result, "repeated")


@pytest.mark.parametrize("group", [None, "visits.patient_id"])
def test_a_patient_who_is_one_step_away(named_shop, group):
    patient, labels = visits(shop := named_shop), shop.tables["labels"]
    shop.tables = {
        "labels": {"visit_id": np.arange(len(patient)), "y": labels["y"]},
        "visits": {"id": np.arange(len(patient)), "patient_id": patient},
        "patients": {"id": np.arange(200), "weight": labels["weight"][::6]},
    }
    assert is_chance_for_few(shop.search({"strategy": "all"}, time=None, group=group or ()).test)
    with pytest.raises(InputError, match=r"Did you mean visits\.patient_id"):
        shop.search(time=None, group="visits.patient")


def test_snapshots_of_one_outcome(shop):
    customer = np.repeat(shop.ids[:300], 10)
    shop.tables["labels"] = {
        "customer_id": customer,
        "cutoff": START + np.tile(np.arange(10), 300) * DAY,
        "weight": shop.random.normal(70, 9, 300)[customer],
        "y": shop.y[customer],
    }
    result = shop.search()
    assert is_chance_for_few(result.test)
    assert said(result, "label_delay", "has not seen")


def test_a_payment_is_known_no_earlier_than_its_order(shop):
    placed = np.r_[shop.afterwards[shop.happens], START + shop.days(0, 90)]
    owners = np.r_[shop.ids[shop.happens], shop.ids]
    paid = np.where(shop.random.random(len(owners)) < 0.91, placed - shop.days(21, 30, len(owners)), placed)
    shop.tables["orders"] = {"id": np.arange(len(owners)), "customer_id": owners, "placed": placed}
    shop.tables["payments"] = {"order_id": np.arange(len(owners)), "customer_id": owners, "paid": paid}
    result = shop.search()
    assert is_chance(result.test)
    assert len(said(result, "payments", "no earlier")) == 1
    assert shop.search(infer=True, tables={"payments": {"after": []}}).test > 0.7


@pytest.mark.parametrize("is_by_time", [True, False])
@pytest.mark.only_on("duckdb", "postgres")
def test_what_a_label_query_compares_with(named_shop, is_by_time):
    shop, allowed = named_shop, named_shop.random.integers(3, 8, 50)
    film = shop.random.integers(0, 50, shop.size)
    shop.tables = {
        "films": {"id": np.arange(50), "allowed_days": allowed},
        "rentals": {"film_id": film, "rented_at": shop.cutoff, "returned_at": shop.cutoff + shop.days(1, 10)},
    }
    shop.tables["rentals"]["kept_days"] = shop.random.integers(1, 10, shop.size)
    late = (
        "returned_at > rented_at + allowed_days * INTERVAL '1 day'"
        if is_by_time
        else "kept_days > allowed_days"
    )
    query = f"SELECT film_id, rented_at AS cutoff, {late} AS y FROM rentals JOIN films ON id = film_id"
    stated = {"infer": True, "tables": {"films": {"roles": {"allowed_days": "number"}}}}
    assert (shop.resolved(query=query).schema["films"]["allowed_days"].role is Role.NUMBER) == is_by_time
    assert shop.resolved(query=query, **stated).schema["films"]["allowed_days"].role is Role.NUMBER


def test_names_and_columns_of_real_schemas(named_shop):
    shop, posts = named_shop, np.arange(2000)
    shop.tables["users"] = shop.tables.pop("customers") | {
        "password": shop.random.choice(["a1", "b2"], shop.size),
        "c9": shop.random.choice(["8cb2237d0679ca88db6464eac60da96345513964", "f" * 40], shop.size),
        "__index_level_0__": shop.random.permutation(10 * shop.size)[: shop.size],
    }
    shop.tables["labels"]["userid"] = shop.tables["labels"].pop("customer_id")
    shop.tables["posts"] = {
        "id": posts,
        "creationdate": START + shop.days(0, 260, 2000),
        "owneruserid": shop.random.choice(shop.ids, 2000),
        "relatedpostid": posts // 2,
        "parentid": pa.array(posts + 1, mask=posts % 4 > 0),
        "REASONCODE": shop.random.choice([10509002, 72892002, 44465007, 55822004, 15777000], 2000),
        "why": shop.random.choice([10509002, 72892002, 44465007], 2000),
        "fee": shop.random.choice([150000, 199999, 250000], 2000),
    }
    task = shop.task()
    shop.store.sql(
        "CREATE VIEW activity AS SELECT owneruserid AS userid, COUNT(*) AS n FROM posts GROUP BY 1"
    )
    found = shop.resolved()
    linked = {link.child_columns[0]: link.parent for link in found.findings.links if link.child == "posts"}
    assert linked == {"owneruserid": "users", "relatedpostid": "posts", "parentid": "posts"}
    roles = {column.name: column.role for table in found.schema.tables for column in table.columns}
    assert [roles[name] for name in ("REASONCODE", "why", "fee")] == [Role.CODE, Role.CODE, Role.NUMBER]
    assert {roles[name] for name in ("password", "c9", "__index_level_0__")} == {Role.UNUSED}
    assert "activity" not in found.schema.by_name and said(found, "Left out activity")

    fewer = shop.resolved(unlink="posts.relatedpostid", infer=True, tables={"activity": {}})
    assert {link.child_columns[0] for link in fewer.findings.links} == {
        "userid",
        "owneruserid",
        "parentid",
    }
    assert "activity" in fewer.schema.by_name and task.tables is None


def test_one_sentence_is_said_once(named_shop):
    shop, (owners, times) = named_shop, named_shop.events()
    for name in ("calls", "mails", "visits"):
        shop.tables[name] = {"customer_id": owners, "created_at": times, "answered_at": times + DAY}
    [warning] = shop.resolved().warnings
    assert "calls.answered_at, mails.answered_at, visits.answered_at" in warning


def test_the_task_may_state_formats_and_sentinels(named_shop, tmp_path):
    shop = named_shop
    shop.tables["customers"] |= {"seen": np.full(shop.size, 86_400), "closed": START + shop.days(0, 99)}
    stated = {"formats": {"seen": "epoch seconds"}, "never": {"closed": START.item()}}
    found = shop.resolved(infer=True, tables={"customers": stated | {"time": "created_at"}})
    assert found.schema["customers"]["seen"].type is Type.TIMESTAMP
    assert found.schema["customers"]["closed"].expression.arguments == ("2023-01-01",)
    found.task.save(tmp_path / "task.toml")
    assert sqlfeat.Task.load(tmp_path / "task.toml") == found.task
    with pytest.raises(InputError, match="closed is of type timestamp, which cannot hold yyyymmdd"):
        shop.resolved(infer=True, tables={"customers": {"formats": {"closed": "yyyymmdd"}}})


def test_a_filter_on_a_decoded_time_can_use_an_index(postgres_store):
    shop = Shop(postgres_store)
    owners, times = shop.events(rate=40)
    shop.tables["tickets"] = {"customer_id": owners, "ts": FORMS["epoch seconds"](times)}
    plan = shop.search({"strategy": "all"}, windows=["1 day"]).plan
    postgres_store.sql("CREATE INDEX ON tickets (customer_id, ts); ANALYZE")
    windowed = plan.keep(
        next(
            name
            for name, f in plan.features.items()
            if name.endswith("_1d") and f.body.tables == ("tickets",)
        )
    )
    lines = [line for (line,) in postgres_store.sql(f"EXPLAIN {windowed.sql('postgres', plain=True)}")]
    assert any("Index Cond" in line and "ts <=" in line and "ts >=" in line for line in lines)


def audited(run, store, capsys):
    return cli.run(["audit", str(run), store.source]), capsys.readouterr().out


def test_the_audit_passes_a_recipe_with_past_labels(named_shop, tmp_path, capsys):
    with_orders(shop := named_shop)
    del shop.tables["labels"]
    recipe = {
        "entity": "customers",
        "events": "orders",
        "every": "14 days",
        "horizon": "28 days",
        "aggregate": "any",
    }
    result = shop.search(
        {"strategy": "all", "max_features": 40},
        table="buyers",
        time=None,
        recipe=recipe,
        infer=True,
        tables={"customers": {"fixed": "income"}},
    )
    assert any(name.startswith("buyers_count") or name == "buyers_exists" for name in result.plan.features)
    result.save(tmp_path)
    code, printed = audited(tmp_path, shop.store, capsys)
    assert (code, "No leak was found" in printed, "customers.income" in printed) == (0, True, True)


def test_the_audit_names_a_total_that_a_run_was_allowed_to_read(named_shop, tmp_path, capsys):
    owners, _, amounts = with_orders(shop := named_shop)
    shop.tables["customers"]["total_spent"] = np.bincount(owners, amounts, shop.size)
    shop.search({"strategy": "all"}, infer=True, tables={"customers": {"fixed": True}}).save(tmp_path)
    assert audited(tmp_path, shop.store, capsys)[0] == 0
    (task := tmp_path / "task.toml").write_text(task.read_text().replace("fixed = true", ""))
    code, printed = audited(tmp_path, shop.store, capsys)
    assert (code, "total_spent reads customers.total_spent: it seems" in printed) == (3, True)
