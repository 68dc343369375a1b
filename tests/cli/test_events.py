from support.processes import printed
from support.stores import fill, flag


def test_a_driver_is_found_with_the_accent_typed_apart(tmp_path):
    store = fill(tmp_path / "store", [own := flag("bus", 1_700_000_000, driver="Ren\u00e9")])
    assert printed("events", "export", "--state", store, "--driver", "Rene\u0301") == [own]
