"""The status page, in a real browser and against the real daemon."""

import json
import signal
import socket
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Any

from browser import DESKTOP, PHONE, Browser
from rig import URL, Daemon, Server, enter_own_network, in_background, make_certificate

FRONT = ("127.0.0.1", 7000)
ANY_PORT = ("127.0.0.1", 0)
CHECK = {"interval": "100ms", "timeout": "60s"}
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)<\\script>"


def setUpModule() -> None:
    enter_own_network()


class PageTest(unittest.TestCase):
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        cls.addClassCleanup(folder.cleanup)
        cls.browser = Browser(Path(folder.name))
        cls.addClassCleanup(cls.browser.close)

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.browser.set_screen(DESKTOP)

    def tearDown(self) -> None:
        """In no test may the page ask another host, run into an error, or open a dialog."""
        self.assertEqual(self.browser.reported("Runtime.exceptionThrown"), [])
        self.assertEqual(self.browser.reported("Page.javascriptDialogOpening"), [])
        complaints = [each["entry"] for each in self.browser.reported("Log.entryAdded")]
        self.assertEqual([each for each in complaints if each.get("url") != URL + "stats"], [])
        requests = self.browser.reported("Network.requestWillBeSent")
        urls = {each["request"]["url"] for each in requests}
        self.assertIn(URL + "stats", urls)
        self.assertEqual([url for url in urls if not url.startswith(URL)], [])

    def start(self, servers: list[Any], front: dict[str, Any] = {}, **pool: Any) -> Daemon:
        daemon = Daemon(self.folder, {
            "listeners": {"front": {"listen": "%s:%d" % FRONT, "to": "web", **front}},
            "pools": {"web": {"servers": servers, **pool}},
        })  # fmt: skip
        self.addCleanup(daemon.kill)
        return daemon

    def expect_no_sideways_scroll(self) -> None:
        """Cards hide what overflows, so nothing within them may do that either."""
        for size in (PHONE, (1000, 800), DESKTOP):
            self.browser.set_screen(size)
            too_wide = self.browser.evaluate("""[...document.querySelectorAll("html, .card")]
                .filter((each) => each.scrollWidth > each.clientWidth)
                .map((each) => each.className)""")
            self.assertEqual(too_wide, [], size)

    def test_follows_connections_and_servers(self) -> None:
        a, b = Server(ANY_PORT), Server(ANY_PORT)
        daemon = self.start([{"name": "a", "address": str(a)}, str(b)], check=CHECK)
        self.browser.open(URL)
        self.browser.expect("h2", "Healthy")
        self.browser.expect(".worker", "%")
        for _ in range(3):
            self.enterContext(socket.create_connection(FRONT))
        self.browser.expect(".tile", "Open connections\n\n3")

        b.stop()
        self.browser.expect("h2", f"web/{b} has been down")
        self.assertIn("Connection refused", self.browser.texts(".server")[0])
        daemon.command("drain", "a")
        self.browser.expect("h2", "Pool web has no server up")
        self.assertIn("no server", self.browser.evaluate("document.title"))

    def test_a_new_visitor_sees_an_outage_that_is_over(self) -> None:
        server = Server(ANY_PORT)
        daemon = self.start([str(server)], check=CHECK)
        for change, is_up in ((server.stop, False), (server.start, True)):
            daemon.wait_for_pool("web", not is_up)
            change()
            daemon.wait_for_pool("web", is_up)
        self.browser.open(URL)
        self.browser.expect("h2", "Healthy")
        self.browser.expect(".summary li", f"web/{server} was down for")
        self.browser.expect(".server .news", "was down for")
        self.assertEqual(len(self.browser.texts(".server .timeline .bad")), 1)

    def test_a_replica_that_fails_the_check_for_a_primary_is_no_trouble(self) -> None:
        servers = [Server(ANY_PORT, b"replica\n"), Server(ANY_PORT, b"primary\n")]
        check = {"send": "role?", "expect": "primary", "timeout": "1s"}
        self.start([str(each) for each in servers], balance="failover", check=check)
        self.browser.open(URL)
        self.browser.expect(".summary li", f"not passing the check: web/{servers[0]}")
        self.browser.expect("h2", "Healthy")
        self.assertEqual(self.browser.texts("main .bad"), [])

    def test_names_the_server_that_is_slow(self) -> None:
        servers = [Server(ANY_PORT), Server(ANY_PORT), Server(ANY_PORT, delay=0.4)]
        self.start([str(each) for each in servers])
        done = threading.Event()
        self.addCleanup(done.set)

        def ask() -> None:
            with socket.create_connection(FRONT) as client:
                while not done.wait(0.02):
                    client.sendall(b"?")
                    client.recv(100)

        for _ in range(9):
            in_background(ask)
        self.browser.open(URL)
        self.browser.expect("h2", str(servers[2]))
        self.browser.expect(".server:nth-child(2)", str(servers[2]))
        self.browser.expect(".server:nth-child(2)", "slow to answer")

    def test_hostile_text_stays_text_and_fits(self) -> None:
        server = Server(ANY_PORT, MARKUP.encode() + b"\n")
        path = f"unix:/{'W' * 45}{MARKUP}"
        long_name = ".".join(["w" * 60] * 3) + ".test"
        certificate = make_certificate(self.folder / "<b>.pem", [long_name], days=3)
        self.start(
            [str(server), path, {"name": "W" * 64, "address": "127.0.0.1:1"}],
            front={"tls": {"certificate": certificate}},
            check={"send": "?", "expect": "ok", "timeout": "1s"},
        )
        self.browser.open(URL)
        self.browser.expect(".server .name", path)
        self.browser.expect(".server .notes", MARKUP[:30])
        self.browser.expect(".summary li", f"The certificate for {long_name} expires in 3 days")
        self.assertEqual(self.browser.texts("main img, #summary img, body script"), [])
        self.expect_no_sideways_scroll()

    def test_a_thousand_servers_show_trouble_first_and_can_be_filtered(self) -> None:
        port = Server(("0.0.0.0", 0)).address[1]
        addresses = [f"127.0.{i // 250}.{1 + i % 250}:{port}" for i in range(1000)]
        addresses[700] = "127.0.0.1:1"
        self.start(addresses, check={"interval": "60s", "timeout": "60s"})
        self.browser.open(URL)
        self.browser.expect(".pool", "999 of 1,000 up")
        self.browser.expect(".server:nth-child(2)", "127.0.0.1:1\t")
        self.assertLess(self.browser.evaluate("document.querySelectorAll('*').length"), 1000)
        self.expect_no_sideways_scroll()

        self.browser.evaluate("document.querySelector('.pager button:last-child').click()")
        self.assertEqual(self.browser.texts(".server b"), addresses[14:29])
        for words, wanted in ((addresses[999], addresses[999]), ("WEB down", addresses[700])):
            self.browser.type_into("#filter", words)
            self.assertEqual(self.browser.texts(".server b"), [wanted])
        self.browser.type_into("#filter", "nowhere")
        self.browser.expect("main", "Nothing matches")

    def test_an_update_keeps_the_selection(self) -> None:
        server = Server(ANY_PORT)
        self.start([str(server)])
        self.browser.open(URL)
        self.browser.expect(".server", str(server))
        name = "document.querySelector('.server b')"
        self.browser.evaluate(f"getSelection().selectAllChildren({name})")
        self.enterContext(socket.create_connection(FRONT))
        self.browser.expect(".tile", "Open connections\n\n1")
        self.assertEqual(self.browser.evaluate("getSelection().toString()"), str(server))

    def test_follows_the_colour_scheme(self) -> None:
        self.start([str(Server(ANY_PORT))])
        self.browser.open(URL)
        self.browser.expect("h2", "Healthy")
        red = {}
        for scheme in ("light", "dark"):
            self.browser.set_screen(DESKTOP, scheme)
            colour = self.browser.evaluate("getComputedStyle(document.body).backgroundColor")
            red[scheme] = json.loads(f"[{colour[4:-1]}]")[0]
        self.assertTrue(red["dark"] < 64 and red["light"] > 192, red)

    def test_says_when_the_daemon_has_gone_and_recovers(self) -> None:
        daemon = self.start([str(Server(ANY_PORT))])
        self.browser.open(URL)
        self.browser.expect("h2", "Healthy")
        freeze = lambda: daemon.process.send_signal(signal.SIGSTOP)
        thaw = lambda: daemon.process.send_signal(signal.SIGCONT)
        for leave, come_back in ((daemon.kill, daemon.start), (freeze, thaw)):
            leave()
            self.browser.expect("h2", "the daemon is not responding")
            come_back()
            self.browser.expect("h2", "Healthy")
