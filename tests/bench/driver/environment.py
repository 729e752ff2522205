"""What the benchmark needs on the machine, and a description of the machine for the results."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from model import Options
from peers import NETTY_JARS, NGINX_STREAM_MODULE

# The programs and files that each contender or application needs, with their Debian packages.
COMMON = dict(ip="iproute2", taskset="util-linux", setpriv="util-linux", openssl="openssl")
NEEDS: dict[str, dict[str, str]] = {
    "haproxy": {"haproxy": "haproxy"},
    "nginx": {"nginx": "nginx", str(NGINX_STREAM_MODULE): "libnginx-mod-stream"},
    "nat": {"nft": "nftables"},
    "pgbench": {"pgbench": "postgresql", "pg_ctlcluster": "postgresql"},
    "redis": {"redis-server": "redis-server", "redis-benchmark": "redis-tools"},
    "netty": {"javac": "default-jdk-headless", str(NETTY_JARS[0]): "libnetty-java"},
}


def missing_packages(programs: set[str], perf: bool) -> list[str]:
    needs = {**COMMON, **({"perf": "linux-perf"} if perf else {})}
    for program in programs:
        needs.update(NEEDS.get(program, {}))
    present = (name for name in needs if shutil.which(name, os.R_OK))
    return sorted({needs[name] for name in needs.keys() - present})


def first_match(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1] if match else "unknown"


def version(*command: str | Path) -> str:
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    return first_match(r"(\d+\.\d+\.\d+)", output)


def describe(programs: set[str], options: Options) -> dict[str, str]:
    cpu = Path("/proc/cpuinfo").read_text()
    model = first_match(r"^model name\s*: (.*)", cpu)
    family = first_match(r"^cpu family\s*: (.*)", cpu)
    guest = ", virtual machine" if " hypervisor" in cpu else ""
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    facts = {
        "Machine": f"{model} (family {family}), {os.cpu_count()} cores{guest}",
        "System": f"{system}, Linux {platform.release().partition('-')[0]}",
        "OpenSSL": f"OpenSSL {version('openssl', 'version')}",
    }
    if "culvert" in programs:
        facts["Culvert"] = f"culvert {version(options.culvertd, '--version')}"
    if "haproxy" in programs:
        facts["HAProxy"] = f"HAProxy {version('haproxy', '-v')}"
    if "nginx" in programs:
        facts["nginx"] = f"nginx {version('nginx', '-v')}"
    if "netty" in programs:
        netty = first_match(r"(\d+\.\d+\.\d+)", str(*NETTY_JARS[0].parent.glob("netty-common-*")))
        facts["Netty"] = f"Netty {netty} on Java {version('java', '-version')}"
    return facts
