"""The manual's table of algorithms is what the server offers, and each one works."""

import re
import struct
from pathlib import Path

import pytest

from support.ssh import Sshd, in_loop, make_key

pytestmark = pytest.mark.needs("ssh")
MANUAL = (Path(__file__).parents[2] / "docs/reference/sshd.md").read_text()
ROWS = re.findall(r"^\| ([\w ]+) \| (`.*) \|$", MANUAL.split("## Algorithms")[1].split("\n## ")[0], re.MULTILINE)
LISTED = {kind: re.findall(r"`(.*?)`", names) for kind, names in ROWS}


def offer(server):
    """The lists of names in the server's first packet (RFC 4253, section 7.1)."""
    with server.socket() as connection, connection.makefile("rb") as stream:
        connection.sendall(b"SSH-2.0-test\r\n")
        stream.readline()
        assert stream.read(4 + 1 + 1 + 16)[5] == 20
        return [stream.read(*struct.unpack(">I", stream.read(4))).decode().split(",") for _ in range(8)]


def test_the_server_offers_what_the_manual_lists_and_no_more(box):
    exchanges, host_keys, *both_ways = offer(Sshd(box))
    assert exchanges == [*LISTED["Key exchange"], "ext-info-s", "kex-strict-s-v00@openssh.com"]
    assert host_keys == ["ssh-ed25519"]
    assert both_ways == [LISTED[kind] for kind in ("Ciphers", "MACs", "Compression") for _ in range(2)]


@in_loop
async def test_each_exchange_cipher_and_mac_carries_a_command(box):
    server = Sshd(box)
    choices = [{"kex_algs": [name]} for name in LISTED["Key exchange"]]
    choices += [{"encryption_algs": [name]} for name in LISTED["Ciphers"]]
    choices += [{"mac_algs": [name], "encryption_algs": ["aes128-ctr"]} for name in LISTED["MACs"]]
    for choice in choices:
        async with server.connect(**choice) as connection:
            assert (await connection.run("cat", input="both ways")).stdout == "both ways", choice
    flags = "-c aes128-gcm@openssh.com -o KexAlgorithms=ecdh-sha2-nistp256 -o RekeyLimit=64K"
    assert server.run("seq 50000", flags=flags).out.split() == [str(n) for n in range(1, 50001)]


def test_each_signature_works_for_hosts_and_users(box):
    kinds = {name: "ssh-rsa" if name.startswith("rsa-") else name for name in LISTED["Signatures"]}
    box.write("keys", "".join(make_key(box, kind, kind) + "\n" for kind in set(kinds.values())))
    for name, kind in kinds.items():
        server = Sshd(box, f"--host-key {kind}")
        assert offer(server)[1] == [other for other in kinds if kinds[other] == kind]
        flags = f"-v -o HostKeyAlgorithms={name} -o PubkeyAcceptedAlgorithms={name}"
        result = server.run("echo in", key=kind, flags=flags)
        assert result.out == "in\n", result.err
        assert f"server-sig-algs=<{','.join(kinds)}>" in result.err
