import subprocess

from support.drives import commute, emergency_stop, write_csv
from support.processes import COMMAND, drivenorm, printed


def shown(state):
    return [printed("profile", "show", name, "--state", state, "--json") for name in "ab"]


def test_a_vehicle_that_comes_back_earlier_gives_the_results_of_a_tidy_file(tmp_path):
    a, b = ([commute(0, 100, name), emergency_stop(1, name)] for name in "ab")
    results = []
    for name, parts in {"tidy": [*a, *b], "mixed": [a[1], *b, a[0]]}.items():
        path, seconds = write_csv(tmp_path / f"{name}.csv", *parts), tmp_path / "seconds.csv"
        result = drivenorm("scan", path, "--state", tmp_path / name, "--seconds", seconds)
        results.append((result.stdout, result.stderr, seconds.read_text(), shown(tmp_path / name)))
    assert results[0] == results[1]


def test_a_killed_scan_leaves_its_state_whole_and_a_repeat_counts_nothing_twice(tmp_path):
    state = tmp_path / "state"
    first = write_csv(tmp_path / "first.csv", *(commute(0, 100, name) for name in "ab"))
    drivenorm("scan", first, "--state", state)
    before = shown(state)
    later = write_csv(
        tmp_path / "later.csv", *(emergency_stop(d, n) for n in "ab" for d in range(1, 99))
    )
    command = [*COMMAND, "scan", later, "--state", state]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as scan:
        assert scan.stdout.read(1)  # all is judged, and the rest of the events fill the pipe
        scan.kill()
    assert shown(state) == before
    drivenorm("scan", first, "--state", state)
    assert shown(state) == before
