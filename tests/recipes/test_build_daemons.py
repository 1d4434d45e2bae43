"""The recipe for daemons that one job starts and another uses."""

import json

import pytest

from support import Box, Process, alive, named, settle
from support.recipes import install, paste, snippets

HEADING = "Shared build daemons"
COMPILE = "sccache gcc -c hello.c -o hello.o"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xverify:none"
ASK_AGENT = "gpg-connect-agent 'getinfo pid' /bye"


def finish(process: Process) -> str:
    """A JVM on a busy machine outlasts the usual patience, so only the test's time limit applies."""
    while process.running:
        settle()
    assert process.wait().code == 0, process.err
    return process.out


def start_daemon(box: Box, name: str) -> set[int]:
    """Runs the recipe's line twice, as two shells would, and gives the job's members."""
    lines = snippets(HEADING)[0].replace("\\\n", "").splitlines()
    (line,) = (line for line in lines if f"--name {name} " in line)
    (job,) = {finish(box.spawn("sh -c", line)).strip() for _ in range(2)}
    return {member["pid"] for member in box.jobs()[job]["processes"]}


def cache_hits(box: Box) -> int:
    stats = json.loads(box.tenure("run sccache --show-stats --stats-format json").out)["stats"]
    return sum(stats["cache_hits"]["counts"].values())


@pytest.mark.needs("sccache", "gcc")
def test_sccache_as_a_job_serves_other_jobs(box: Box) -> None:
    box.write("hello.c", "int main(void) { return 0; }\n")
    members = start_daemon(box, "sccache")
    for _ in range(2):
        box.tenure("run --report report -c", COMPILE)
        assert box.report()["ended"] == []
    assert (cache_hits(box), set(named("sccache"))) == (1, members)
    box.tenure("stop -w daemons")
    box.await_empty()


@pytest.mark.needs("gpg-agent", "gpgconf", "gpg-connect-agent")
def test_gpg_agent_as_a_job_serves_other_jobs(box: Box) -> None:
    box.mkdir(box.home / ".gnupg").chmod(0o700)
    (agent,) = start_daemon(box, "gpg-agent")
    assert [box.tenure("run -c", ASK_AGENT).out for _ in range(2)] == [f"D {agent}\nOK\n"] * 2
    box.tenure("stop -w daemons")
    box.await_empty()


@pytest.mark.needs("gradle")
@pytest.mark.time_limit(300)
def test_gradle_as_a_job_serves_other_jobs(box: Box) -> None:
    # Java takes the home directory from the user database, which does not know the test's.
    box.env["GRADLE_USER_HOME"] = str(box.mkdir(box.home / ".gradle"))
    box.env["GRADLE_OPTS"] = QUICK_JVM
    box.write("gradle.properties", f"org.gradle.jvmargs={QUICK_JVM}\n")
    box.write("build.gradle", "task pid { doLast { println new File('/proc/self').canonicalFile.name } }\n")
    members = start_daemon(box, "gradle")
    assert int(finish(box.launch("run --report report gradle --offline --quiet pid")).split()[-1]) in members
    assert box.report()["ended"] == []
    box.tenure("stop -w daemons")
    box.await_empty()


@pytest.mark.needs("sccache", "gcc", "gpg-agent", "gpg-connect-agent")
def test_daemons_that_a_build_starts_end_with_it_unless_they_are_spared(box: Box) -> None:
    box.write("hello.c", "int main(void) { return 0; }\n")
    box.mkdir(box.home / ".gnupg").chmod(0o700)
    install(box, "make", f"actor stray --detach && {COMPILE} && {ASK_AGENT}")
    box.tenure("run --report report make")
    assert {"sccache", "gpg-agent"} <= {ended["name"] for ended in box.report()["ended"]}
    box.await_empty()
    assert paste(box, snippets(HEADING)[1]).wait().code == 0
    (server,), (agent,) = named("sccache"), named("gpg-agent")
    assert not named("stray")
    assert f"D {agent}\n" in box.tenure("run make").out
    assert alive(server) and alive(agent)
