culvertd(8)

# NAME

culvertd - TCP proxy and echo daemon

# SYNOPSIS

*culvertd* [*-c* _file_] [_option_...]++
*culvertd* *--listen* _address_ *--to* _address_... [_option_...]++
*culvertd* *--echo* _address_ [_option_...]

# DESCRIPTION

*culvertd* accepts connections on TCP and Unix sockets, and relays each to a
server or echoes it. *culvert.yaml*(5) describes its settings, and
*culvertctl*(1) shows and steers it while it runs.

It stays in the foreground and logs to standard error. Once every socket is
bound it logs each address, then a line with the word *ready*.

# OPTIONS

Flags beat the file, at every reload too.

*-c*, *--config* _file_
	The configuration file. With *--echo* or *--listen*, no file is read unless this
	names one.

*--echo* _address_
	Add a listener named *echo* that sends back what it gets.

*--listen* _address_, *--to* _address_
	Add a listener named *proxy*. Repeat *--to* for more servers, which take turns.

*--health-check* _kind_
	Check the servers of *--to*, with the defaults of *check* in *culvert.yaml*(5). _kind_ is
	*tcp*, *postgres*, *mysql*, *redis*, *redis-primary*, or a path such as /health for HTTP.

*--certificate* _file_, *--key* _file_
	End TLS on the listeners of *--listen* and *--echo*, as *tls.certificate* and *tls.key*
	do in *culvert.yaml*(5). Either may be repeated.

*--idle* _duration_
	Every listener's idle timeout.

*--boss* _n_, *--workers* _n_, *--control* _path_, *--metrics* _address_, *--log-level* _level_
	Set *threads.boss*, *threads.workers*, *control*, *metrics* and *log.level*.

*--check*
	Report every error in the configuration and its certificates, then exit. It binds and resolves
	nothing.

*--replace* _path_*=*_draft_
	With *--check* or *--print-config*: take the text of _draft_ for that of _path_, which is
	the main file, an included one or a *${file:}*. Errors name _path_, and relative paths start
	from it. It need not exist yet, but it is an error if the configuration would not read it.

*--print-config*
	Print the effective settings, defaults included, as a file that loads again.

*--help*, *--version*
	Print a summary, or the version.

# STREAMS

Each side gets what a direct connection would have given it.

- When one side finishes sending, the other gets every byte and then the end of
  the stream. The opposite direction stays open.
- When one side resets, the other gets every byte that arrived and then a reset.
  If it takes no byte for 5 seconds, it is reset without the rest. A side that had
  finished sending first has not cut its stream, so that limit does not apply.
- Whenever the daemon cuts a connection, both sides are reset. That includes
  timeouts, a crash and SIGKILL.
- A side that does not read slows the sender. The daemon holds at most 1 MiB for
  each direction, and nothing for an idle connection.

There are three limits. A Unix socket has no reset, so a peer on one cannot tell
a cut from an end. *shutdown.quiet_period*, if it is set, takes a long pause inside
a reply for its end. A TCP urgent byte arrives in its place, as ordinary data.

# TLS

*culvert.yaml*(5) has the settings, and how certificates are chosen and renewed.

## What is OpenSSL's, and what is not

OpenSSL does every handshake, the verification of certificate chains, and all
cryptography: ciphers, hashes, key derivation and random numbers.

*The record layer is culvert's own.* When a handshake ends, the daemon takes its secrets,
frees OpenSSL's connection, and from then on frames the records itself, as kernel TLS does.
That covers nonces and sequence numbers, padding, key updates and alerts. It is why a
session costs a few hundred bytes and outlives an upgrade. It also means that this part has
had none of OpenSSL's audits or its FIPS validation, and that its fixes come with culvert.

## Keys and records

In TLS 1.3 the daemon takes a new key after 2^24 records, and whenever its peer asks. TLS 1.2
cannot change keys, since renegotiation is declined with a warning, so such a connection is cut
once it has been sent 2^36 records.

Records without data, such as key updates, are limited to 256 a second, plus one for each record
with data. One more counts as a bad record.

## Endings

The rules of *STREAMS* hold, with close_notify as the end of a stream.

[[ *A TLS peer sends*
:[ *The other side gets every whole record, and then*
|  close_notify
:  the end: close_notify and FIN, or FIN without TLS
|  FIN between records
:  FIN, and never close_notify
|  FIN inside a record
:  a reset
|  a fatal alert or a bad record
:  a reset

close_notify is a half-close, in TLS 1.2 as well. A connection that is cut never gets one.
A side without TLS cannot tell the first two cases apart, and many clients do end with a
bare FIN.

## Handshakes

A worker has at most 512 handshakes with clients under way, each with about 55 KiB, and as
many with servers. Further ones wait, and then take the place of any that has been under way
for a second. Open connections are served between the steps of handshakes, so a flood delays
them by about one signature. Failures are counted by cause; see *culvertctl*(1).

A failed handshake with a server is a failed connect: the log names the cause, and the next
server is tried with all of the client's bytes. *timeouts.connect* includes it. The exception
is a TLS 1.3 server that refuses the pool's own certificate, since it says so only after the
handshake. That is logged too, and the client is reset.

A server gets any PROXY header first, in the clear. If the listener's *protocol* or the pool's
*check* is *postgres*, PostgreSQL's SSLRequest comes next. Version 2 of the header describes a
client whose TLS was ended: its ALPN protocol, its server name (AUTHORITY), and an SSL TLV with
the version and the common name of its verified certificate.

## Keys

An upgrade passes the sessions' keys on in memory, and overwrites that state once it has been
read. The rehearsal gets none of them, and the new program sends no record while it could still
roll back.

A daemon that has used TLS sets its limit on core dumps to 0 and clears its
/proc/_pid_/coredump_filter, so that a crash writes none of its memory.

# SIGNALS

*SIGHUP*
	Reload. Only the log has the outcome; *culvertctl reload* waits for it.

*SIGUSR1*
	Reopen the access log.

*SIGUSR2*
	Upgrade, as *culvertctl upgrade* does.

*SIGTERM*, *SIGINT*
	Stop: keep accepting for *shutdown.delay*, close the listeners, and let
	connections finish for up to *shutdown.timeout*. A second signal resets them at
	once.

# RELOAD

A reload reads the file again and applies all of it or none of it. It can change
everything but *threads*.

A socket stays open if the new file has its address, so no client is refused.
That also holds when an address is widened from *7007* to *:7007*. Clients that wait
at a socket which the file drops are accepted before it closes, within
*max_connections*. A Unix socket whose file was deleted is made anew.

An open connection keeps the timeouts and bandwidth that it began with. It stays
listed, counts against the new limits, and is subject to *on_down*, even if its
listener or server has left the file.

A listener keeps its counters if it keeps its name or one of its addresses. A
server keeps its counters, health and drain mark if it keeps its pool's name and
its address. A level set with *culvertctl log-level* stands until *log.level* changes.

## Automatic reload

With *reload: auto*, a change is in force within 3 seconds. That covers the file, its
*${file:}* files and its includes, also those that begin or cease to match a pattern. They
may be rewritten in place, renamed into place, or swapped through a symbolic link, as
Kubernetes does for a ConfigMap. A configuration that is read from a pipe is not followed.

Half a YAML file is often valid. So the reload waits until the files have been the same
for a second, and until any program on this host that has written to one has closed it.
What a writer leaves when it dies, or between two appends, cannot be told from an edit,
so a script should write elsewhere and rename. Nor is a writer seen whose writes all came
in the first second of a new directory, or before the configuration named that directory,
or before a flood of writes beside it overflowed the kernel's inotify queue.

*reload* and *upgrade* wait for no writer. So *reload* also ends the wait after *touch -cm*
or *truncate*(2), which look like writes that no close follows.

A refused configuration changes nothing and is logged once. It is tried again every 10
seconds, since a port may come free or a certificate arrive.

## Checking before installing

Ansible's *validate* can check the whole configuration as it would be with a new main
file or fragment, and installs nothing if that fails:

```
- ansible.builtin.template:
    src: db.yaml.j2
    dest: /etc/culvert/conf.d/db.yaml
    mode: "0644"
    validate: >-
      /usr/sbin/culvertd -c /etc/culvert/culvert.yaml --check
      --replace /etc/culvert/conf.d/db.yaml=%s
```

If the file has variables, give them in the task's *environment*.

# UPGRADE

An upgrade turns the running process into the program that is now at the path
which it was started by, with the file now on disk. The process ID stays, and
every connection carries on, in whatever state it is. So do counters, health,
drains, blocks and idle clocks. New clients wait in the backlog meanwhile.

The new program first rehearses in a child process, with a copy of the state and
no sockets, and has 10 seconds for it. It loads the file, resolves the names of new
listeners and reads certificates. The daemon then binds new addresses and sets
descriptors aside. If any of that fails, the upgrade is refused, and traffic has not
paused.

TLS sessions carry on too, but a handshake cannot be handed over. So for up to a second no new
one begins, while those under way finish. A client that is slower is reset, and a server that
is slower is dialled again.

Traffic pauses only while the state is handed over, for longer the more connections
and listeners there are. If the new program fails, crashes or hangs meanwhile, it
starts the old program again on the same state. That rollback needs no file, name,
folder or free descriptor. No connection is lost, and the command gives the cause.

Once traffic runs again, the new file is applied as by a reload. Should another
process have taken a new port in that instant, the new program serves on with the
old settings, and the command fails and says so.

An upgrade needs /proc, and about ten free descriptors; a change to *threads* needs two
more for each thread. It cuts an HTTP request to the metrics port that is under way,
and the counters of the event loops start again from zero.

# KERNEL FORWARDING

With *offload: true*, a listener's connections are set up on sockets as usual, so
rules, limits, PROXY headers, routes, retries and balancing all apply. One that
still moves bytes after 100 ms is offered to a BPF program. That takes it over at a
moment when each end has acknowledged every byte that the daemon took from the
other, which is within an exchange or two. To bring about such a moment, a steady
stream may be held for a few round trips. From then on the program rewrites and
forwards the packets, and client and server speak TCP to each other.

Byte counts, timeouts, *keepalive*, *kill*, drains, *on_down*, the access log and the
promises under STREAMS hold as before, and forwarded traffic does not pause in an
upgrade. Bytes reach *stats* within a second. As on a direct connection, an urgent
byte stays urgent, and bytes that were lost before a reset are not sent again. The
FIN that *shutdown.quiet_period* ends with is sent only once.

## Turning it on

It takes Linux 6.6 or later. The program is loaded by a process of its own, the
loader, which reads nothing from the network. It takes CAP_BPF and CAP_NET_ADMIN,
and with kernels as old as Debian 13's also CAP_PERFMON. For
the service, set the key and run:

	systemctl enable --now culvert-offload.socket

A daemon that is started with those capabilities, as root's is, starts the loader
itself and then drops them, and CAP_SYS_ADMIN. Root regains them with any exec, so
prefer another user. *source: client* then needs CAP_NET_RAW. If anything is missing, the log and *culvertctl stats* say what, and
connections stay on sockets.

The program is attached to every Ethernet interface, also to those that appear
later, until the daemon exits. *offload: false* applies to new connections. If the
loader dies, forwarding goes on and the daemon looks for another.

## When not to use it

- Forwarded packets bypass this host's netfilter rules, connection tracking, rp_filter
  and tc ingress filters. A rule that is added later does not cut such a connection.
- The two ends share one congestion window and one round trip. A proxy that is
  there to buffer between a slow network and a fast one no longer does.
- A server sees the client's TCP behaviour. If one client's path narrows, the server
  takes that MTU for all of this host's connections, for some minutes.
- The daemon writes the table that the program goes by. Whoever takes over the
  daemon can redirect any TCP connection of this host.

## Why a connection stays on sockets

*stats* counts each connection's first reason under *offload.kept*. Connections that
end early, and those of an echo listener, are not counted.

*unavailable*
	The program is not loaded. The connection is offered once it is.

*table_full*
	*tuning.offload_connections* are forwarded already. It is offered when there is room.

*tls*, *bandwidth*
	The daemon ends TLS on either side, or limits its bandwidth. TLS that is passed
	through is forwarded.

*local*, *family*
	One end is on this host, or one uses IPv4 and the other IPv6.

*options*
	Only one end agreed to timestamps, SACK or ECN, or one uses another TCP option,
	Multipath TCP or Accurate ECN. Window scales may differ.

*mss*
	One end may send larger segments than the other's path takes. A path that
	narrows later is reported to the sender by ICMP.

*path*
	Its packets do not pass an Ethernet interface as the socket sees them: this host
	applies NAT or IPsec to them, they use a tunnel such as WireGuard, they have IP
	options or may be fragmented, or the interface has large receive offload turned
	on. If that begins after the hand-over, the connection is reset within a few
	*keepalive* periods.

*half_closed*
	One end had finished sending.

*accept_proxy*
	A client outside *accept_proxy* has not spoken yet, and its first bytes must be
	checked. It is offered once it has.

*busy*
	Eight attempts to hold its streams found no safe moment. Steady streams in both
	directions to slow readers may have none.

# LOG

A line has the *time* in UTC, the *level* and the *message*, as text or, with
*log.format: json*, as an object with those fields. When standard error is the
journal, a line starts with its priority, and text lines leave out the rest.
Control characters are written as escapes. Trouble that traffic can repeat is
logged at most once a second; the counters have the full number.

Logging never holds up traffic. When the destination is too slow or the disk is
full, whole lines are dropped and counted. Each log queues up to 1 MiB, which an
upgrade carries over. Access records for syslog are dropped and counted while no
syslog daemon runs.

# ACCESS LOG

*log.access* gets one record when a connection ends, as _key_=_value_ pairs or as
JSON, following *log.format*. A field without a value is *-* or null.

*time*, *id*
	When it ended, and its number, as in *culvertctl connections*.

*client*
	The address from a trusted PROXY header, else the peer's; *unix* for a Unix
	socket.

*listener*, *server*
	If no server could be reached, *server* is the last that was tried.

*source*
	The daemon's address and port towards the server, as in the server's own log.

*server_name*
	From the TLS ClientHello, on a listener with *routes* or *tls*.

*tls_version*, *alpn*, *client_subject*
	Only if the client's TLS was ended. The subject is that of its verified certificate, as in
	RFC 2253, or else its first alternative name. One over 255 bytes is cut, and ends in "...".

*server_tls_version*, *tls_error*
	Only with TLS to the server; and only if a handshake or a session failed, with the cause.

*connect_seconds*, *duration_seconds*
	The time to reach a server, with waits and retries, and the whole lifetime.

*bytes_in*, *bytes_out*
	From the client and to it, without PROXY headers or the bytes that TLS adds.

*retries*
	Further servers that were tried.

*reason*, *message*
	Why it ended: a counter's name from *culvertctl*(1), and the same in plain words.

# HTTP

The *metrics* address serves these paths to anyone who can reach it. It takes GET, HEAD
and OPTIONS, and skips a PROXY header of up to 4 KiB, which some load balancers put on
their health checks.

*/*
	The status page: the verdict and whatever is wrong, then the traffic, pools and servers,
	listeners, certificates and workers. It is read-only, updates itself, and loads nothing
	from elsewhere. Trouble comes first in each list. The totals and the servers' states
	go back 10 minutes; an upgrade keeps the states, and starts the totals' charts anew.

*/stats*
	The JSON behind the page. It is the reply to *stats* in *culvertctl*(1), without the
	text of errors and without reasons whose count is 0. *traffic* adds a sample of the
	totals for every 5 seconds, the oldest first: *uptime_seconds*, *active*, *accepted*,
	*finished*, *bytes_in* and *bytes_out*. *why* has the *verdict*, *summary* and *certain*
	of that command, and the *pool*, *address* and *verdict* of the *servers* that are not
	healthy. It is null if a worker has not answered within a second.

	All requests share one reply for half a second,
	or for up to 5 seconds with thousands of listeners or servers.

	Neither this nor the page shows a client's address or a secret. They do show the names
	and addresses of listeners and servers, also those that came from variables, the paths
	of certificates, and the start of a reply that failed a health check.

*/ready*
	200 until the daemon is told to stop, then 503. *OPTIONS /*, which is HAProxy's
	default check, gets the same answer.

*/ready/*_pool_
	The same, and also 503 while no server of the pool is up, as for *ready* in
	*culvertctl*(1). 404 if there is no such pool.

*/metrics*
	The *METRICS*, in Prometheus's text format.

# METRICS

Alert rules and a Grafana dashboard for these metrics are installed; see FILES.

## By listener

*culvert_connections_accepted_total*, *culvert_connections_active*
	Connections ever accepted, and open now.

*culvert_connections_rejected_total*, *culvert_connections_closed_total*
	By *reason*; *culvertctl*(1) lists the reasons.

*culvert_received_bytes_total*, *culvert_sent_bytes_total*
	From clients, and to them.

*culvert_connect_retries_total*, *culvert_idle_events_total*
	Further servers tried, and idle periods that ran out.

*culvert_tls_handshakes_total*, *culvert_tls_resumed_total*, *culvert_server_tls_failures_total*
	Handshakes completed with clients, those of them that resumed a session, and those with
	servers that failed.

*culvert_connect_seconds*, *culvert_connection_duration_seconds*
	Histograms of the time to reach a server, and of the lifetime of connections
	that were not rejected.

## By pool

*culvert_pool_servers*, *culvert_pool_servers_up*
	Its servers, and those that can take new clients, backups among them.

*culvert_pool_clients_queued*
	Clients that wait for a server.

*culvert_pool_failover*
	1 with *balance: failover*, where a standby may fail its check by design.

## By pool and server

A server's counters last across reloads and upgrades, for as long as it is in its pool.
Each server adds 15 series, and about 1 kB, to a scrape.

*culvert_server_up*
	1 if it can take new clients; 0 if it is down, failing, drained or not checked yet.

*culvert_server_down*, *culvert_server_drained*
	1 if it is down or failing; 1 if it is drained or draining. A drained server never
	counts as down, so maintenance raises no alert.

*culvert_server_check_failures_total*, *culvert_server_state_changes_total*
	Health checks that failed, and the times that it went down, began failing or came back.

*culvert_server_also_passing*
	1 if it passes its check in a failover pool while another server is active.

*culvert_server_connections_active*, *culvert_server_connections_total*, *culvert_server_connect_failures_total*
	Connections now, connects tried, and those that failed.

*culvert_server_connect_successes_total*, *culvert_server_connect_seconds_total*
	Connects that worked, and the sum of their times, with any TLS handshake but no wait in
	the queue. The rate of the second over the rate of the first is the mean.

*culvert_server_replies_total*, *culvert_server_reply_seconds_total*
	The same for the time from a client's last bytes to the server's next, with the network's
	share. Replies that the kernel forwards are not timed.

*culvert_server_sent_bytes_total*, *culvert_server_received_bytes_total*
	To the server, and from it.

## For certificates

*culvert_certificate_expiry_timestamp_seconds*
	By *file*: when the certificate in use, or an intermediate of its chain, expires.
	Subtract *time()* for an alert.

*culvert_certificate_renewal_ok*
	0 while a certificate or CA file has changed on disk and cannot be taken.

## By loop

*culvert_loop_connections*, *culvert_loop_busy_seconds_total*
	Its connections, and its time spent working.

*culvert_loop_lag_seconds*
	Its longest turn in the last 5 seconds: how long an event may have waited.

*culvert_loop_turns_total*, *culvert_loop_empty_turns_total*
	Turns, and those that found nothing to do.

*culvert_loop_tasks_refused_total*
	Times that its queue was at *tuning.max_pending_tasks*, which pauses accepting.

## For the process

*culvert_build_info*, *culvert_uptime_seconds*, *culvert_stopping*
	The *version* as a label, the time since the start, and 1 once it is stopping.

*culvert_max_connections*
	The cap in force.

*culvert_moved_connections_total*
	How often a connection went from a busy worker to an idle one.

*culvert_reloads_total*, *culvert_upgrades_total*, *culvert_last_reload_ok*
	Those that worked, and whether the last reload did.

*culvert_config_stale*
	1 while the file, its includes or its *${file:}* files differ from those in force,
	if only in a comment. They are looked at once a second, with *reload: manual* too.

*culvert_snapshots*
	Configurations in use: the present one, and older ones whose timeouts or
	bandwidth limit some connection still has.

*culvert_buffer_bytes*, *culvert_pipes*
	What is held for peers that are slow to read.

*culvert_batched_calls_total*, *culvert_plain_calls_total*
	Reads and writes done through io_uring, and one by one.

*culvert_copied_bytes_total*, *culvert_spliced_bytes_total*
	Traffic, by the path that it took.

*culvert_offload_available*, *culvert_offload_connections*
	Whether the kernel can forward, and how many connections it does.

*culvert_offload_handed_over_total*, *culvert_offload_kept_total*
	Connections that it has taken, and those that stayed on sockets, by *reason*.

*culvert_log_dropped_lines_total*, *culvert_access_log_dropped_lines_total*
	Lines that could not be written.

# RESOURCES

The daemon raises its soft limit on descriptors to the hard one. A proxied
connection takes two and an echoed one takes one; *max_connections: auto* is what
fits, with a reserve for health checks, pipes, reloads and upgrades. Health checks
queue rather than go past their share.

Where io_uring is refused, as it is by default in Docker, or the kernel is older
than 6.1, the daemon says so once and uses plain system calls. Each worker holds
up to 32 pipes of 1 MiB for splice. Past that, or past the user's share
(*fs.pipe-user-pages-soft*), it copies.

Without its *unix* key, a listener's Unix socket has mode 0666, so any local user can connect, as to a
loopback port. Put it in a folder with a narrower mode to restrict that. A file
at its path is replaced only if it is a socket that nobody listens on.

# SYSTEMD

The unit *culvert.service* runs the daemon as the user *culvert*, in a sandbox that
can write only to /run/culvert and /var/log/culvert. *systemctl reload culvert*
fails if the file is refused, and the service runs on. Installing a newer package
upgrades the running daemon. The unit gives *--control*, so the file's *control* key
has no effect there.

The unit takes environment variables from /etc/default/culvert, if that exists, at
each start. A secret is better kept in a file that only root can read. With this in
*systemctl edit culvert*, systemd hands the daemon a copy at each start:

```
[Service]
LoadCredential=redis:/etc/culvert/secrets/redis
```

The default in this value lets root run *--check* outside the service too:

```
password: ${file:${CREDENTIALS_DIRECTORY:-/etc/culvert/secrets}/redis}
```

*--check* has only the variables of whoever runs it. *culvertctl reload --dry-run*
checks with those of the running daemon, and this with those of its next start:

```
systemd-run -qP -p EnvironmentFile=/etc/default/culvert culvertd --check
```

The daemon reports when it is ready and when it is stopping. It answers the
watchdog only while every event loop is turning.

For socket activation, write *listen: systemd:*_name_, where _name_ is the socket
unit's *FileDescriptorName=*. The package has an example, *culvert.socket*.

# EXIT STATUS

*0*
	It was stopped by a signal, or the action that was asked for worked.

*1*
	A failure at run time, such as an address that is in use.

*2*
	Bad usage or a bad configuration.

# FILES

/etc/culvert/culvert.yaml
	The default configuration, under the *sysconfdir* of the build.

/usr/share/culvert/alerts.yml
	Alert rules for Prometheus, under the *datadir* of the build. The file begins with
	the lines that prometheus.yml needs.

/usr/share/culvert/dashboard.json
	A dashboard to import into Grafana.

/run/culvert/control.sock
	The service's control socket.

$XDG_RUNTIME_DIR/culvert/control.sock
	The control socket of a daemon run by hand; /tmp/culvert-_uid_/control.sock
	where the variable is unset. If it is taken, or its folder is not private, the
	daemon warns and serves without one. A path given with *control* must work.

/run/culvert-offload.sock
	Where a daemon without the capabilities finds a loader. systemd starts one for
	it, as *culvertd --offload-loader*.

# EXAMPLES

```
culvertd --echo 7007
culvertd --listen 6432 --to db1:5432 --to db2:5432 --idle 10m
```

# SEE ALSO

*culvert.yaml*(5), *culvertctl*(1), *systemd.socket*(5)
