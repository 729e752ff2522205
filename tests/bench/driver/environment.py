"""What the benchmark needs on the machine, and a description of the machine for the results."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from model import Options, Setup
from network import can_isolate, kernel_setting
from peers import NETTY_JARS, NGINX_STREAM_MODULE

# For each contender, the programs and files that it needs, with their Debian packages.
COMMON = dict(ip="iproute2", ss="iproute2", taskset="util-linux", setpriv="util-linux")
NEEDS: dict[str, dict[str, str]] = {
    "haproxy": {"haproxy": "haproxy"},
    "nginx": {"nginx": "nginx", str(NGINX_STREAM_MODULE): "libnginx-mod-stream"},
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
    pipe_pages = int(kernel_setting("fs/pipe-user-pages-soft"))
    network = f"the machine's loopback, {kernel_setting('net/ipv4/tcp_congestion_control')}"
    if can_isolate():
        network = f"a namespace for each contender, {Setup.congestion}"
    facts = {
        "Machine": f"{model} (family {family}), {os.cpu_count()} cores{guest}",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"Linux {platform.release().partition('-')[0]}, "
        f"a pipe budget of {pipe_pages:,} pages per user",
        "Network": f"{network} congestion control",
    }
    if "culvert" in programs:
        facts["Culvert"] = version(options.culvertd, "--version")
    if "haproxy" in programs:
        facts["HAProxy"] = version("haproxy", "-v")
    if "nginx" in programs:
        facts["nginx"] = version("nginx", "-v")
    if "netty" in programs:
        netty = first_match(r"(\d+\.\d+\.\d+)", str(*NETTY_JARS[0].parent.glob("netty-common-*")))
        facts["Netty"] = f"{netty} on Java {version('java', '-version')}"
    return facts
