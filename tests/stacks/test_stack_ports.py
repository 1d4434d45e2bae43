"""Each worktree has its own ports, and keeps them."""

import json
import resource
import shutil
from pathlib import Path

from support import Actor, Box
from support.stacks import lines, running, service, up, write

FORMAT_1 = {path.name: path.read_bytes() for path in (Path(__file__).parents[1] / "fixtures/stacks-v1").iterdir()}


def test_each_is_port_to_its_service_and_a_variable_to_all(box: Box) -> None:
    shows = "echo ${PORT:-none} $MY_DB_PORT $MAIL_PORT $FIXED_PORT > seen; actor shows"
    write(
        box,
        'ports = ["mail"]',
        service("my-db"),
        service("fixed", port=8123),
        service("shows", run=shows, port=None, ready=None),
    )
    before = box.json("env")
    assert running(box) == [] and box.json("up")["ports"] == before["ports"]
    ports = before["ports"]
    assert before["env"] == {"MY_DB_PORT": str(ports["my-db"]), "MAIL_PORT": str(ports["mail"]), "FIXED_PORT": "8123"}
    Actor("shows")
    assert lines("seen") == [f"none {ports['my-db']} {ports['mail']} 8123"]


def test_no_two_stacks_share_one_even_when_down_and_asked_at_once(box: Box) -> None:
    # By chance alone, some 30 of these 800 would be the same.
    for tree in "abcd":
        write(box, f"ports = {json.dumps([f'p{n}' for n in range(200)])}", to=box.mkdir(tree) / "tenure.toml")
    asked = [box.launch("env --json", cwd=tree, limits={resource.RLIMIT_NOFILE: 64}) for tree in "abcdab"]
    ports = [list(one.wait().json["ports"].values()) for one in asked]
    assert len({port for each in ports for port in each}) == 800 and ports[4:] == ports[:2]


def test_they_are_the_same_after_a_down_and_after_the_state_is_lost(box: Box) -> None:
    write(box, 'ports = ["mail"]', service("db"))
    ports = box.json("up")["ports"]
    shutil.rmtree(box.state)
    assert box.json("env")["ports"] == ports
    assert [report["name"] for report in box.json("down")["jobs"]] == ["db"]
    assert box.json("up")["ports"] == ports
    box.tenure("down")
    shutil.rmtree(box.state)
    assert box.json("up")["ports"] == ports


def test_start_does_not_take_a_port_that_a_stack_has_reserved(box: Box) -> None:
    write(box, 'ports = ["mail"]')
    usual = box.json("start --name web --port auto -c true")
    box.tenure("wait", usual["job"])
    box.tenure("env")
    (path,) = (box.state / "stacks").iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"ports": {"mail": usual["port"]}}))
    assert box.json("start --name web --port auto -c true")["port"] != usual["port"]


def test_a_stranger_on_a_services_port_moves_it_but_one_on_an_extra_port_is_expected(box: Box) -> None:
    write(box, 'ports = ["mail"]', service("db"), service("api"))
    ports = box.json("up")["ports"]
    box.tenure("down db")
    strangers = [box.bystander(f"on-{name}", "--port", ports[name]) for name in ("db", "mail")]
    answer = box.json("up")
    assert answer["ports"]["db"] != ports["db"] and answer["ports"] | {"db": ports["db"]} == ports
    assert f"listens on port {ports['db']}" in answer["warnings"][0]
    # It was told the old port.
    assert [entry["action"] for entry in answer["entries"]] == ["started", "restarted"]
    assert all(stranger.untouched for stranger in strangers)


def test_a_stranger_on_a_fixed_port_is_not_taken_for_the_service(box: Box) -> None:
    stranger = box.bystander("stranger", "--port", 8123)
    write(box, service("db", port=8123))
    assert box.tenure("up --json", code=1).error_code == "wrong_owner" and stranger.untouched


def test_worktrees_that_link_to_one_file_have_a_stack_each(box: Box) -> None:
    write(box, service("db"), to="shared.toml")
    for tree in "ab":
        (box.mkdir(tree) / "tenure.toml").symlink_to(Path("shared.toml").absolute())
        assert up(box, cwd=tree) == {"db": "started"}
    assert len({job["port"] for job in box.jobs().values()}) == 2


def test_the_stored_reservation_still_opens(box: Box) -> None:
    write(box, 'ports = ["mail"]')
    stacks = box.mkdir(box.state / "stacks")
    box.state.chmod(0o700)
    for name, data in FORMAT_1.items():
        box.write(stacks / name, data)
    assert box.json("env")["ports"] == {"mail": 23456}


def test_a_stack_that_runs_keeps_its_reservation_while_its_directory_is_out_of_sight(box: Box) -> None:
    box.mkdir(".git")
    write(box, service("db"), to=box.mkdir("app") / "tenure.toml")
    up(box, cwd="app")
    Path("app").rename("hidden")
    box.start("--port auto -c true")
    Path("hidden").rename("app")
    assert up(box, cwd="app") == {"db": "unchanged"}
