"""The references in the docs name all that there is, and nothing that is gone."""

import re
from pathlib import Path

import msgspec
import pytest
import typer

from drivenorm import events
from drivenorm.cli import app
from drivenorm.mqtt.health import Health
from drivenorm.mqtt.topics import Topics

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def quoted(name):
    return set(
        re.findall(
            r"[\w/-]+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / name).read_text()))
        )
    )


def commands(group=None, path=()):
    group = group or typer.main.get_command(app)
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), {flag for param in command.params for flag in param.opts}


def test_every_command_is_in_the_reference():
    assert {word for path, _ in commands() for word in path} <= quoted("commands.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_line_that_is_shown_has_real_options(page):
    known = dict(commands())
    for line in re.findall(
        r"^ *drivenorm ([a-z].*)", "\n".join(page.read_text().split("```")[1::2]), re.M
    ):
        words = re.split(r" [#|&>]", line)[0].split()
        options = known.get(tuple(words[:2])) or known[words[0],]
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= options, line


def test_every_topic_field_and_status_is_in_the_reference():
    structs = (*events.AnyEvent.__args__, events.VehicleStatus, Health)
    fields = {field.name for struct in structs for field in msgspec.structs.fields(struct)}
    assert fields | set(events.Status) <= quoted("messages.md")
    topics = Topics()
    made = (
        [topics.flag_list()]
        + [
            getattr(topics, name)("x")
            for name in ("bsm", "driver", "events", "status", "lease", "warnings", "health")
        ]
        + [topics.requests("x"), topics.manifests("x")]
    )
    listed = set(re.findall(r"`drivenorm/(\w+)/", (ROOT / "docs" / "messages.md").read_text()))
    assert listed == set(map(topics.kind_of, made))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], anchor


def test_the_code_that_the_papers_table_names_exists():
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "papers.md").read_text())
    assert len(names) > 20
    assert [name for name in names if not (ROOT / "agent" / "drivenorm" / name).exists()] == []
