"""How HAProxy, nginx, Netty and nftables are set up, from the files in peers/."""

import configparser
import contextlib
import functools
import re
import subprocess
from pathlib import Path
from typing import Mapping

from load import certificates, server_name
from model import HOME, Entry, Options
from network import Namespace, Site
from processes import Process

PEERS = HOME / "peers"
NGINX_STREAM_MODULE = Path("/usr/lib/nginx/modules/ngx_stream_module.so")
NETTY_JARS = [
    Path(f"/usr/share/java/netty-{part}.jar")
    for part in ("common", "buffer", "resolver", "transport")
]

TUNINGS = configparser.ConfigParser(
    defaults={
        "rows": "plain tls handshake",
        **dict.fromkeys(["global", "defaults", "events", "stream", "java"], ""),
    },
    interpolation=None,
)
TUNINGS.read(PEERS / "tunings.ini")


def lineup(kind: str) -> list[str]:
    """HAProxy and nginx as shipped, and the tunings to try in this kind of row."""
    tuned = [name for name in TUNINGS.sections() if kind in TUNINGS[name]["rows"].split()]
    return ["haproxy", "nginx", *tuned]


def tuning(entry: Entry) -> Mapping[str, str]:
    return TUNINGS[entry.contender if entry.tuned else TUNINGS.default_section]


def fill(template: str, values: Mapping[str, object]) -> str:
    return re.sub(r"@(\w+)@", lambda name: str(values[name[1]]), (PEERS / template).read_text())


def write_config(
    entry: Entry, site: Site, folder: Path, suffix: str, syntax: Mapping[str, str]
) -> Path:
    # The memory row opens 5,000 connections beyond its workload's.
    connections = max(entry.workload.connections + 300, 5500)
    values = {
        **tuning(entry),
        **vars(site),
        **syntax,
        "folder": folder,
        "idle": entry.setup.idle_seconds,
        "connections": connections,
        "sockets": 2 * connections,
        "pipes": min(connections, 9900 - connections),  # what 20,000 descriptors leave
    }
    routes = (f"{server_name(i)} {syntax['route']}\n" for i in range(entry.workload.names))
    (folder / "routes.map").write_text("".join(routes))
    job = "routes" if entry.workload.names else "relay"
    values["listeners"] = fill(f"{entry.program}-{job}{suffix}", values)
    path = folder / f"{entry.program}{suffix}"
    path.write_text(fill(path.name, values))
    return path


def haproxy_command(entry: Entry, site: Site, folder: Path, options: Options) -> list[object]:
    syntax = {"route": "routed", "ssl": ""}
    if entry.workload.tls:
        syntax["ssl"] = f"ssl crt {certificates(options, 1)}"
    return ["haproxy", "-db", "-f", write_config(entry, site, folder, ".cfg", syntax)]


def nginx_command(entry: Entry, site: Site, folder: Path, options: Options) -> list[object]:
    syntax = {"route": "routed;", "ssl": "", "certificate": ""}
    if entry.workload.tls:
        pem = certificates(options, 1) / "00000.pem"
        syntax["ssl"] = "ssl"
        syntax["certificate"] = fill("nginx-tls.conf", {"pem": pem})
    return ["nginx", "-e", "stderr", "-c", write_config(entry, site, folder, ".conf", syntax)]


def set_up_nat(site: Site) -> None:
    assert isinstance(site.proxy_host, Namespace), "the machine's own rules are not ours to change"
    site.proxy_host.sysctl("ip_forward", "1")
    rules = fill("nat.nft", {"port": site.listen.port, "server": site.server})
    with site.proxy_host.entered():
        subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)


@functools.cache
def netty_class_path(out: Path) -> str:
    class_path = ":".join(map(str, [*NETTY_JARS, out / "classes"]))
    compiled = out / "classes" / "Relay.class"
    source = PEERS / "Relay.java"
    if not compiled.exists() or compiled.stat().st_mtime < source.stat().st_mtime:
        subprocess.run(["javac", "-cp", class_path, "-d", compiled.parent, source], check=True)
    return class_path


def netty_command(entry: Entry, site: Site, out: Path) -> list[object]:
    main = site.listen if entry.setup.echo else f"{site.listen}={site.server}"
    return [
        *("java", *tuning(entry)["java"].split(), "-cp", netty_class_path(out)),
        *("Relay", main, f"{site.probe_listen}={site.probe_server}"),
    ]


def compiler_seconds(java: Process) -> float:
    """How long the just-in-time compilers have run."""
    nanoseconds = 0
    for thread in Path(f"/proc/{java.child.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if "Compiler" in (thread / "comm").read_text():
                nanoseconds += int((thread / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9
