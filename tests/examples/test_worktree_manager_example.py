"""examples/worktree-manager.mjs"""

import shutil
import signal

import pytest

from support import Actor, Box, named, node, until


@pytest.mark.needs("node", "git")
def test_a_restarted_manager_ends_its_jobs_and_leaves_the_users_shell(box: Box) -> None:
    node.install(box)
    shutil.copy(node.ROOT / "examples/worktree-manager.mjs", box.dir)
    box.run("git init -q repository")
    box.run("git -C repository -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first")

    manager = box.spawn("node worktree-manager.mjs open repository tree actor provider")
    provider = Actor("provider")
    provider.speak()
    until(lambda: manager.out == "opened tree\nprovider speaks\n", "the provider's output")
    box.run("node worktree-manager.mjs type tree", "nohup actor server --port 8000 &")
    server = Actor("server")
    shell = box.shell()
    shell.send("cd tree && echo in-$((1 + 1))\n")
    shell.expect("in-2")
    (shell_pid,) = named("bash")

    manager.signal(signal.SIGKILL)
    manager.wait()
    box.run("node worktree-manager.mjs type tree", "echo alive > note")
    assert box.await_file("tree/note") == "alive\n"
    assert provider.untouched and server.untouched

    said = box.run("node worktree-manager.mjs remove tree").out.splitlines()
    assert said[:2] == ["found provider: provider", "found terminal: sh server"]
    assert sorted(said[2:4]) == ["ended provider: empty", "ended terminal: empty"]
    assert said[4:] == [f"left bash (pid {shell_pid})", "removed tree"]
    assert not provider.alive and not server.alive
    assert not (box.dir / "tree").exists()
    shell.send("echo still-$((1 + 2))\n")
    shell.expect("still-3")
