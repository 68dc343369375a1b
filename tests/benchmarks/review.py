import contextlib
import http.client
import json
import time
from urllib.parse import urlsplit

from drivenorm.cloud.store.database import DATABASE, open_store
from support.browser import address_of
from support.drives import DAY
from support.mqtt import Mosquitto
from support.processes import Processes, eventually, stop
from support.stores import flag

VEHICLES, DAYS, QUEUED = 3000, 365, 20_000
PAGES = (
    "/",
    "/?days=30",
    "/?days=30&driver=d7",
    "/vehicles",
    "/events",
    "/events?days=30",
    "/events?days=365&unreviewed=1&page=20",
    "/events?days=365&vehicle=v7",
    "/events?days=365&driver=d7",
    "/events/1",
    "/events/1?days=365",
    "/events.csv",
    "/events.geojson",
    "/places",
    "/places?days=30",
    "/places?days=365",
    "/places?days=365&vehicle=v7",
    "/places/1?days=365",
    "/places.csv?days=365",
    "/vehicle?days=365&vehicle=v7",
    "/driver?days=365&driver=d7",
    "/tuning",
    "/tuning?days=365",
    "/report",
    "/report?days=365&vehicle=v7",
)
# Generates :count rows, each with a vehicle, a driver and a time, spread evenly over the year.
_SPREAD = f"""
    WITH RECURSIVE
    numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :count),
    spread AS (
        SELECT n, 'v' || (n % {VEHICLES}) AS vehicle, 'd' || (n % {VEHICLES}) AS driver,
            :now - {DAYS * DAY} * (1 - 1.0 * n / :count) AS t
        FROM numbers
    )
"""
_TRIPS = "SELECT t, vehicle, n, driver, t - 1800, t, 2e4, 1800, 1750, 0, 0 FROM spread"
# In a city 30 km square. Half are along its streets, and half at its 3,600 junctions.
_EPISODES = """
    (vehicle, episode_id, driver, type, start, end, weight, received, event_id, lat, lon, heading,
        kind, score, sensitivity, verdict)
    SELECT vehicle, n, driver, 'flag', t, t + 5, n * 7919 % 3001 / 1001.0, t, n,
        42.2 + n * 7919 % 104729 % 60 * 0.0045 + n % 101 * 2e-6,
        -83.9 + n * 6007 % 99991 % 60 * 0.006 + n % 997 * iif(n % 2, 6e-6, 3e-7), n % 360,
        'acute', 1 + n * 7919 % 151 / 100.0, 3, iif(n % 10, NULL, 'confirmed')
    FROM spread
"""
_EVENTS = "SELECT vehicle, event_id, driver, start, received, ? FROM episodes ORDER BY id"


def trace(seed=0):
    column = [round(n % 17 / 3 - 3 + seed / 1e6, 6) for n in range(60)]
    limits = {"ax_neg": [-2.5] * 60, "ax_pos": [2.0] * 60}
    columns = {"speed": [15.0] * 60, "ax": column, "ay": column, "limits": limits}
    return {"offset_s": [n / 5 - 6 for n in range(60)], **columns}


def fill_a_year(store):
    """Only the worst events have traces, and trips have no payload: no page reads the others."""
    now, plain = time.time(), flag("v0", 0)
    status = json.dumps({"vehicle": "v0", "status": "normal"}).encode()
    health = json.dumps({"online": True, "status": "normal", "standing": False}).encode()
    with open_store(store, create=True) as db, db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -400000")
        for table, rows, a_day in (("trips", _TRIPS, 2), ("episodes", _EPISODES, 0.5)):
            count = VEHICLES * DAYS * a_day
            db.execute(f"{_SPREAD} INSERT INTO {table} {rows}", {"count": count, "now": now})
        db.execute(f"INSERT INTO events {_EVENTS}", [json.dumps(plain).encode()])
        worst = "SELECT id FROM episodes WHERE weight > 2.98 OR id = 1"
        # Each trace differs, as real ones do, so that no chart comes from the cache.
        db.create_function("traced", 1, lambda n: json.dumps(plain | {"trace": trace(n)}).encode())
        db.execute(f"UPDATE events SET payload = traced(rowid) WHERE rowid IN ({worst})")
        for name in (f"v{number}" for number in range(VEHICLES)):
            db.execute("INSERT INTO vehicles VALUES (?, ?, ?, NULL)", [name, now, status])
            db.execute("INSERT INTO daemons VALUES (?, ?, 1, ?)", [name, now, health])


def fetch(address, path):
    link, began = http.client.HTTPConnection(urlsplit(address).netloc), time.perf_counter()
    link.request("GET", path)
    response = link.getresponse()
    size = len(response.read())
    assert response.status == 200
    return time.perf_counter() - began, size


def drain(store, processes, broker):
    """Events a second, from the first that is stored to the last."""

    def start():
        return processes.spawn("cloud", "--cloud", broker.url, "--state", store)

    service = start()
    eventually(lambda: '"link": "events"' in service.log.read_text())
    stop(service)
    client, now, seconds = broker.client("nothing"), time.time(), trace()
    for number in range(QUEUED):
        event = flag(f"v{number % VEHICLES}", now + number / 100, trace=seconds)
        client.publish(f"drivenorm/events/local/{event['vehicle']}", json.dumps(event), qos=1)
    with open_store(store) as db:

        def stored():
            return db.execute("SELECT max(rowid) FROM events").fetchone()[0]

        before = stored()
        start()
        eventually(lambda: stored() > before)
        first, began = stored(), time.perf_counter()
        eventually(lambda: stored() == before + QUEUED)
        return (before + QUEUED - first) / (time.perf_counter() - began)


def run(folder):
    """3,000 vehicles and a year, at 2 trips and 0.5 flags a vehicle-day."""
    fill_a_year(store := folder / "store")
    yield "the store, without most payloads", f"{(store / DATABASE).stat().st_size / 1e6:,.0f} MB"
    processes = Processes(folder)
    broker = Mosquitto(folder / "broker", "allow_anonymous true\nmax_queued_messages 2000000")
    broker.start()
    try:
        address = address_of(processes.spawn("dashboard", "--state", store, "--port", 0))
        for path in PAGES:
            (first, size), (again, _) = fetch(address, path), fetch(address, path)
            yield path, f"{first:.2f} s, then {again:.2f} s; {size / 1e3:,.0f} kB"
        yield f"{QUEUED:,} queued events", f"{drain(store, processes, broker):,.0f} a second"
    finally:
        with contextlib.redirect_stdout(None):
            processes.kill_all()
        broker.stop()
