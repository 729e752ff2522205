culvertctl(1)

# NAME

culvertctl - monitor and control a running culvertd

# SYNOPSIS

*culvertctl* [*-s* _path_] [*--json*] _command_ [_argument_...]

# DESCRIPTION

*culvertctl* sends one command to the control socket of *culvertd*(8) and prints
the reply as tables of at most 100 columns. A name too wide for its column is
printed whole, and its row continues on the next line. Figures are rounded;
*--json* gives them exactly.

Control characters in a reply are printed as escapes such as \\x1b.

# OPTIONS

Options may stand anywhere. A value follows a blank or an equals sign.

*-s*, *--socket* _path_
	The control socket. Without it, *culvertctl* tries the paths under *FILES* in
	order, and names the one that it used on standard error.

*-j*, *--json*
	Print the reply as one line of JSON, a refusal too. See *REPLIES*.

*-t*, *--timeout* _duration_
	How long to wait for a reply: 10s by default, and 90s for *reload* and
	*upgrade*. *off* waits for ever. The daemon may still carry out a request that
	timed out.

*-h*, *--help*
	Print a summary.

*-V*, *--version*
	Print the version.

# COMMANDS

*stats*
	The totals, then each listener, event loop and server. CUT counts the
	connections that closed for any reason but *finished*.

*connections* [_filter_...] [*--wide*]
	The live connections that match every filter. STALLED names the side that is
	not taking the bytes sent to it. *--wide* adds WAITING_FOR and SOURCE, and lets
	lines run as long as they need.

*why* [_filter_...]
	Say in one sentence what has been slow in the last seconds: a server, a client, the
	network to either, a pool with no server to give, or the daemon itself. The evidence
	follows. See *VERDICTS*.

*kill* _filter_... [*--dry-run*]
	Reset the connections that match every filter, and list them. At least one
	filter is needed. *--dry-run* only lists them.

*trace* [_filter_...]
	Print a line for each event of the connections that match, present ones and new
	ones, and never their bytes. A connection is followed from when it first matches
	every filter until it closes. So *server*= shows it from its first attempt at that
	server, with any retry elsewhere. *idle*= looks at present connections once, at the
	start. Each line has the time in UTC, the connection's id and age, and what *trace*
	under *REPLIES* lists; *--json* prints one object a line.

	It runs until Ctrl-C, or until the daemon stops or upgrades, which it says; each
	exits 0. Traffic never waits for it: past 1 MiB of unread events, further ones are
	dropped and counted. Up to 8 traces can run at once. Following busy connections
	costs the daemon time, so give a filter on a loaded one.

*servers*
	Each server's state, its connections and the result of its last health check.

*ready* [_pool_]
	Exit 0 if the daemon is not stopping and, with _pool_, a server of that pool is up and
	not drained; otherwise 1. A server that is full counts as up. Without a health *check*,
	so does one that is failing. It is cheap enough to run every second, from keepalived
	or a container's health check.

*drain* _server_ [*--over* _duration_] [*--wait*]
	Send the server no new connections. The present ones carry on, unless *--over*
	is given: then each gets a turn, evenly across the first three quarters of that
	time, so that their clients do not all reconnect at once. From its turn on, a
	connection is reset as soon as it is not waiting for a reply: its server spoke
	last, has been silent for 50ms, and all has been delivered. Its next request is
	held back meanwhile, for 200ms at most. Those still busy
	are reset across the last quarter. In a failover pool, draining the active
	server is a switchover: see *culvert.yaml*(5).

	*--wait* shows progress on
	standard error and returns when none is left; it fails if the server is
	enabled meanwhile. Interrupting the wait does not stop the drain.

*enable* _server_
	Take a drained server back into service, and stop any *--over*. A switchover goes on
	if another server has taken over.

*block* _cidr_ [*--for* _duration_]
	Refuse new connections from an address or range on every listener, until
	*unblock* or for that long. Its present connections carry on; *kill* ends them.

*unblock* _cidr_
	Lift a block, written as *blocks* lists it.

*blocks*
	The blocked sources and when each block expires.

*reload* [*--dry-run*]
	Apply the configuration file, all or nothing, and say what changed. Errors are
	printed as _file_:_line_:_column_: _message_. *--dry-run* says what would change.
	A change of *threads* needs *upgrade*.

*upgrade*
	Replace the daemon with the binary and the configuration file on disk, keeping
	its process ID and every connection. Returns when that is done or has
	failed; after a failure the old binary is still serving.

*log-level* _level_
	Log at *error*, *warning*, *info* or *debug*, until a reload or an upgrade finds
	that the level in the file has changed.

*metrics*
	The Prometheus metrics, which *culvertd*(8) lists.

*top*
	A live screen: rates with their recent history, then listeners, servers, each
	worker's load, and the busiest sources and connections. When a list does not
	fit, it shows the busiest rows, and servers that are not up. A source ranks by
	its share of the traffic plus its share of the connections. Sources and
	connections cover only what is open at each sample. If the daemon goes away,
	the screen says so and resumes when it is back. *q* quits.

*help*
	List the commands.

Counters, health, drains and blocks last through *reload* and *upgrade*, but not
through a restart.

## Arguments

_server_
	A server's name, address or host name, in every pool or after _pool_/. An inline
	pool has its listener's name, and one in a route is _listener_:_route_.

_cidr_
	An address, or a range such as 10.0.0.0/8 or 2001:db8::/32.

_duration_
	A number with a unit, such as 250ms, 30s or 1h30m.

## Filters

Each may be given once.

*id*=_number_
	The connection with that id.

*listener*=_name_
	Those that the listener accepted.

*server*=_server_
	Those to that server.

*client*=_cidr_
	Those from that source: the address in a trusted PROXY header, else the peer's.

*source*=_address_:_port_
	The one that its server sees as coming from there. A port alone, or a _cidr_
	alone, selects all that have it.

*waiting_for*=*client*|*server*
	Those that wait for that side.

*idle*=_duration_
	Those that have moved no byte for at least that long.

# REPLIES

The socket takes one request per connection: a line of at most 1024 bytes, with
the words that would follow *culvertctl*. It answers with one line of JSON, then
closes; only *trace* goes on. A refusal is an object with the one field *error*. Its mode is 0660, and
whoever can open it may give any command.

Times are in seconds. Later versions may add fields.

A reply without its final newline was cut short. That happens to a client that
reads nothing for 30s, and to the slowest ones when unread replies reach their
memory limit. With thousands of listeners, *stats* and *metrics* requests that
overlap may share one sample, which is at most 10s old.

## stats

*version*, *pid*, *uptime_seconds*
	The daemon's own.

*stopping*
	Whether it has been told to stop.

*max_connections*
	The global connection limit.

*totals*
	The *COUNTERS* of all listeners together.

*listeners*
	Each has a *name*, a *mode*, its bound *addresses*, and the *COUNTERS*. One that a
	reload removed is listed, with no addresses, while it has connections.

*loops*
	Each has a *name*, a *role* (main, boss or worker), its *active* connections,
	*busy_seconds* spent working, *lag_seconds* (its longest turn of the last few
	seconds), its *turns*, the *empty_turns* that found nothing to do, and
	*tasks_refused* because its queue was full.

*pools*
	Each has a *name*, whether it is a *failover* pool, the number of its *servers*,
	the *servers_up* that are in service, and the clients *queued* for one.

*servers*
	As for the command *servers*.

*certificates*
	Those that listeners and pools show. Each has its *file*, the host *names* that it is
	chosen for, a *key_type* (ecdsa, rsa, rsa-pss, ed25519 or ed448), and the first expiry in
	its chain: *expires_at* in seconds since 1970, and *expires_in_seconds*, which stops at 0.

*certificate_renewal_ok*
	False while a certificate or CA file has changed on disk and cannot be taken.

*buffers*
	The *bytes_held* and *pipes_held* for peers that have not taken their data yet.

*io*
	Whether *io_uring* and *splice* are in use; reads and writes as *batched_calls* and
	*plain_calls*; traffic as *copied_bytes* and *spliced_bytes*.

*offload*
	Whether the kernel can forward (*available*), any *problem*, and the *loader_pid*
	or 0. The *connections* that it forwards now, all that were *handed_over*, and those
	*kept* on sockets, by the reasons in *culvertd*(8): *unavailable*, *table_full*, *tls*,
	*bandwidth*, *local*, *family*, *options*, *mss*, *path*, *half_closed*, *accept_proxy*
	and *busy*.

*log*
	Log lines *dropped*, and access records (*access_dropped*), because their
	destination was too slow or failed.

*snapshots*
	How many configurations are in use: the present one, and older ones that still
	have connections.

*moved_connections*
	How often a connection went from a busy worker to an idle one.

*reloads*, *upgrades*
	How many have succeeded.

*config_stale*
	Whether the configuration's files on disk differ from those in force.

*last_reload*
	*ok*, and the *error* if that is false.

## ready

*ready*
	True or false. If false, there is also a *reason*. An unknown pool is a refusal.

## servers, drain, enable

*servers* lists every server, or those that matched. On the socket itself,
*drain --wait* replies only once they have no connection left.

*pool*, *address*, *name*, *host*
	*host* is the host name and port or the SRV name as written, or null. *name* is the
	server's name, or else the same. A host name that has not resolved is also its own
	address.

*state*, *state_seconds*
	*up*, *failing* (unchecked, and its last connect failed), *down*, *checking* (no
	result yet, or not enough), *draining* or *drained* (no connection left), and for
	how long.

*history*
	Its changes of state in the last 10 minutes and the one before them, the latest first
	and 16 at most. Each has the new *state*, in which *drained* includes draining, and its
	*age_seconds*.

*role*, *also_passing*
	*active* or *standby* in a failover pool, or null; and whether a standby passes its
	check too.

*in_service*
	It is up and not removed, so it can take new clients.

*down*, *drained*
	Its state is down or failing, and it is not removed; its state is draining or drained.

*state_changes*, *check_failures*
	How often it went down, began failing or came back, and the health checks that it
	failed. Neither a first result nor a drain is a change.

*weight*, *backup*, *max_connections*
	As configured; 0 is no limit.

*removed*
	It has left the file or its name's addresses, but still has connections.

*active*, *connections*, *failures*
	Connections now, connects ever tried, and those that failed.

*connects*, *connect_seconds*, *replies*, *reply_seconds*
	The connects that worked and the replies that were timed, each with the sum of their
	times; see METRICS in *culvertd*(8).

*bytes_in*, *bytes_out*
	From clients to the server, and back.

*last_check*
	The last health check's result in words, or null.

## connections, kill

*connections* lists them in no particular order. *kill* adds the number *killed*,
and *dry_run*.

*id*, *listener*, *client*, *worker*
	*client* is "unix" for a peer on a Unix socket. *worker* counts from 0.

*server*, *pool*, *server_name*
	Each is null until known. *server_name* is from the client's TLS ClientHello, or else
	the Host that it was routed by.

*source*
	The daemon's address and port towards the server, which is the client that the
	server sees. Null without a server, or with one on a Unix socket.

*waiting_for*
	"server" if the client spoke last or has finished sending, and while a server is
	being found and reached. Otherwise "client", also once the server has finished
	sending. It goes by whose bytes came last, not by their meaning: a server that
	pauses in mid-reply shows "client", as does one that has just sent a session ticket
	in TLS that passes through. A one-way upload always shows "server".

*tls_version*, *alpn*, *client_subject*, *server_tls_version*, *tls_error*
	Only with TLS; see ACCESS LOG in *culvertd*(8).

*state*
	*proxy_header* (reading one), *routing* (reading what routes go by),
	*cancelling* (passing on a PostgreSQL cancel request), *handshake* (of TLS,
	with the client), *waiting* (for a
	server below its connection limit, or a first health check), *connecting*,
	*open*, *half_closed* (one side has
	finished sending) or *resetting* (delivering the last bytes before a reset).

*age_seconds*, *idle_seconds*
	Since it was accepted, and since it last moved a byte.

*bytes_in*, *bytes_out*
	From the client, and to it.

*stalled*
	"client", "server", "both" or null.

*offloaded*
	Whether the kernel forwards it. The table shows that as the state "offloaded".

## why

A time that was not measured is null.

*verdict*, *summary*, *notes*
	A word from *VERDICTS*, the sentence, and sentences on what it leaves out.

*certain*
	False if the verdict is *healthy* only because the evidence is missing or unclear.

*window_seconds*, *active*, *offloaded*
	The time that it covers, the connections that were busy or held up in it, and those of
	them that the kernel forwards.

*servers*
	Each has its *pool*, *address*, *state* and *verdict*, and the fields of a leg. Its *replies*
	took *reply_seconds* on average, against *usual_seconds* in the past; of that,
	*server_seconds* was its own and *network_seconds* the network's. *overdue* requests have
	waited for up to *overdue_seconds*.

*clients*, *all_clients*
	The first 100 addresses in trouble, each with its *client*, its *verdict* and the fields of
	a leg; and those fields for all clients together, with the number that are *troubled*.

*round_trip_seconds*, *segments*, *retransmissions*, *stalled*, *timing_out*
	The fields of a leg: the mean round trip, and what was sent to the peer in the sample;
	connections on which it reads slowly, and on which it acknowledges nothing. The table
	shows them as RTT, RESENT and, for the last two, STUCK.

*pools*
	Those in trouble. Each has its *pool*, its *servers_up*, the clients that are or were
	*queued*, for up to *queued_seconds*, and those *refused*. Past ones count up to 80 a
	second for each worker.

*workers*
	Each has its *worker* number, its *verdict*, its *cpu_percent*, the share of the time that it
	ran late (*late_percent*), and the most that it did (*lag_seconds*).

## trace

A line for each event, with its *time* and its name in *event*. One about a connection
also has its *id* and *age_seconds*. Fields mean what they do in *connections* and in
the access log.

*started*, *ended*, *dropped*
	The first line; the last, whose *reason* is "stop" or "upgrade"; and the *count* of
	events that are missing at this point. A reader that is far behind may miss the last.

*accepted*, *following*
	A new connection, with *listener*, *client* and *worker*; or one that was there
	before it matched, with what is known of it.

*proxy_header*, *routed*, *tls*
	A PROXY header gave its *client*. Its *server_name* chose a *pool*. Its handshake
	with the daemon is done.

*queued*
	It waits for a server of the *pool*.

*connecting*, *connect_failed*, *connected*
	With *server* and *source*; and the *retries* so far, the *cause*, or
	*connect_seconds*.

*read*, *write*
	So many *bytes* came from that *side*, or went to it. TLS's own are not counted
	where the daemon ends it.

*stalled*, *resumed*, *half_closed*
	That *side* takes no more bytes, takes them again, or has finished sending.

*offloaded*, *moved*
	The kernel forwards it, so reads and writes are sums from then on, up to a second
	late. It has gone to another *worker*.

*rejected*, *closed*
	With the *reason*; see *COUNTERS*. *closed* adds *bytes_in* and *bytes_out*.

## Other commands

*block*, *unblock*, *blocks*
	*blocks* is the list, oldest first, and *total* its length. Each has a *source* and
	*expires_seconds*, or null for never. *block* and *unblock* list only the newest 100.

*reload*
	*ok*, *dry_run*, and *changes*, a list of lines. An *error* has a line for each mistake.

*upgrade*
	*ok*, *old_version*, *new_version*, the *connections* carried over, and
	*pause_seconds*, for which traffic was paused.

*log-level*
	*level*.

*metrics*
	*metrics*, the text as one string.

*help*
	*commands*, each with a *name*, its *arguments* and a *summary*.

# VERDICTS

*why* covers the last 3 to 4 seconds, with the connections that closed in them. It parses
no protocol: a reply time runs from a client's last bytes to the server's next. Every reply
is timed and every held-up connection is found. Round trips and retransmissions come from
TCP, for up to 128 connections of each worker at a time. Retransmissions count only where a
connection has waited 150ms for ACKs, and is not stalled.

The first of these that applies is the verdict. Each server and troubled client also gets
its own.

*proxy_busy*
	A worker ran late for 15% of the time, as when the host is short of CPU. Or it used 90%
	of a CPU while moving less than 100MiB/s. Or the global *max_connections* is reached.

*no_server*
	A client was turned away for want of a server, or queued 10ms for one. With no traffic at
	all, a pool that has no server up is enough; otherwise that gets a note, as does a single
	refusal among more than ten active connections. A server's own verdict is this while it is
	down or failing.

*server_network*
	At least 3 segments, and 0.5% of those sent to a server, were retransmitted. Or it gives
	no replies, and retransmissions time out. Or replies are slow, and the network's share is
	the greater: the round trip, and 200ms for each retransmission.

*server_slow*
	Replies are slow, and the server's share is the greater; with loss, four times the
	network's. Or requests are overdue, at least one for each 20 replies. Or it is stalled.

*client_network*, *client_slow*
	One connection in ten has the same trouble. For the network, that is an address with at
	least 3 and 1% of segments retransmitted, retransmissions that time out, or a round trip
	of 100ms; 5% retransmitted over all clients will also do. A slow client is a stalled one.

*healthy*
	None of the above. The sentence starts with "Cannot tell" if there was no traffic, only
	offloaded traffic, or waits that a healthy server could also cause; it then names the server.

## Slow, overdue and stalled

Replies are *slow* when their mean, less the workers' lag, is at least 10ms, one reply in 20
took that long, they took 250ms together, and the mean is three times one of these:

- the median of the other servers in the pool;
- the server's usual time. That is an average of its last 10 minutes with replies, which
  takes 7 minutes to double once it is settled, and lasts through reloads and upgrades;
- 10ms, in its first minute with replies. If the server's own share is the greater, a mean
  under 75ms then gives "Cannot tell".

A request is *overdue* after a second, or three times the usual if that is more. The
connection's last two messages must each have had a reply; or it is the first, and the server
has replied on most connections. After a minute it counts only if the server replies to no one.

A long poll, such as BLPOP, looks like a slow request. So overdue requests, and replies that
took a second or more, give "Cannot tell" unless the server has given no shorter reply since
such waits began. It must also have given 100 shorter ones since the last start or upgrade, or
the rest of its pool must reply within a third of a second. Waits that are at most a minute
apart count from the first of them.

If clients go on sending without a reply more than once in ten replies, the server is taken
to carry streams, as for MQTT or syslog. Then nothing is overdue, and the 10ms rule is off.
Once a server sends a connection something unasked, as to a subscriber, that connection's
waits do not count until it has had 8 prompt replies.

A peer is *stalled* when its receive window is shut and nothing could be written for a second,
or when that window holds it under 4MiB/s for 90% of the time.

## Limits

- A poll that waits under a second looks like a slow request until it has become usual. So do
  longer ones if all of a busy server's clients turn to them at once.
- A pause in the middle of a reply is not timed.
- TCP's round trip includes delayed ACKs. So a delay under 48ms that arises in the network after
  a connection has opened counts as the server's, until there is a new connection. A note says so.
- Loss on the way from a peer gives a verdict only where it also costs an ACK. In an upload it
  gives "Cannot tell", once 10 and a tenth of all clients' segments come out of order.
- Of an offloaded connection, only stalls show.
- Behind *accept_proxy*, a client's leg ends at the proxy in front.
- Filters choose the connections, and so the servers and clients shown. A server's reply times
  and the workers' load are always those of all connections.

# COUNTERS

They move while a connection is open. *accepted* is always the sum of *active*,
*rejected* and *closed*.

*accepted*, *active*
	Connections ever accepted, and those open now.

*bytes_in*, *bytes_out*
	From clients, and to them.

*retries*
	Further servers tried after a connect failed.

*idle_events*
	Idle periods that ran out, whatever *on_idle* then did.

*tls_handshakes*, *tls_resumed*
	TLS handshakes completed with clients, and those of them that resumed a session.

*server_tls_failures*
	TLS handshakes with servers that failed. The log gives the causes.

*rejected*, *closed*
	A count for each reason below. The access log uses the same names.

## Reasons for a rejection

The client is reset before it reaches a server.

*denied*
	Its source is in *deny*, or not in *allow*.

*blocked*
	Its source is under a *block*.

*connections*, *per_source*, *accept_rate*
	The listener's limit of that name was reached.

## Reasons for a close

Only *finished*, and *shutdown* after a quiet period, can end in an orderly way. The
others reset the connection, so that a cut stream never looks complete. A failed TLS
handshake has no stream yet, and ends with its alert.

*finished*
	Both sides finished sending, and every byte was passed on. It also covers a client
	that closes in order without reading its server's last message, of at most 256 bytes, as
	psql does with TLS's close_notify. All that the client sent must have been delivered, but
	for its own close_notify. The side that is left then gets the reset that a direct
	connection would have given it. Where TLS is passed through, a close_notify is known only
	by its length, which two bytes of data share in TLS 1.3; so it takes such a record from
	each side, and the reset within a second. While offloaded, such an ending counts as a
	reset unless the client's FIN and then its reset come first.

*client_reset*, *server_reset*
	That side reset the connection, or its socket failed.

*connect_failed*
	Servers were tried, and none took the connection.

*no_server*
	Every server was down or drained, or still at its connection limit, for as long
	as *timeouts.queue* allows.

*idle*, *read_idle*, *write_idle*, *half_closed*
	The timeout of that name expired.

*handshake_timeout*
	A PROXY header, a ClientHello or another opening did not arrive in time, or a TLS
	handshake did not end.

*bad_proxy_header*
	A peer in *accept_proxy* sent something other than a valid PROXY header.

*untrusted_proxy_header*
	A peer outside *accept_proxy* sent a PROXY header.

*bad_hello*
	The ClientHello, or with *protocol* the client's opening or request, was malformed or
	too large.

*no_route*
	No route matched, and the listener has no *to*; or a PostgreSQL client may have been
	retrying a route in plain text.

*not_tls*
	The listener ends TLS, and the client sent something else.

*tls_version*, *tls_cipher*, *tls_alpn*
	The client offered no version that the listener takes; no such cipher, group or
	signature scheme; or no such ALPN protocol.

*tls_no_certificate*, *tls_bad_certificate*
	Under *client_ca*, the client showed no certificate, or one that was refused.

*tls_alert*, *tls_abandoned*
	The client gave up the handshake with an alert, mostly because it does not trust our
	certificate; or it just left.

*tls_overload*, *tls_interrupted*
	Its handshake had taken over a second, and made way for another or for an upgrade.

*tls_handshake*
	The handshake failed for any other cause.

*tls_error*
	After the handshake, either side sent a fatal alert or a record that was refused.

*killed*, *drained*
	By *kill*; by *drain --over* or a planned switchover.

*server_down*
	Its server went down or was replaced, under *on_down: close* or in a failover pool.

*shutdown*
	The daemon was stopping.

*no_resources*
	Memory or descriptors ran out.

# EXIT STATUS

*0*
	Done, even if a filter matched nothing.

*1*
	The daemon refused, or could not be reached.

*2*
	Bad usage.

# ENVIRONMENT

*NO_COLOR*
	If set and not empty, no colour is used. Only a terminal ever gets colour.

*XDG_RUNTIME_DIR*
	See *FILES*.

# FILES

$XDG_RUNTIME_DIR/culvert/control.sock
	The socket of a daemon run by hand. Where the variable is unset it is
	/tmp/culvert-_uid_/control.sock. The folder must be the user's alone.

/run/culvert/control.sock
	The service's socket.

# EXAMPLES

Find what is slow, for all clients and then for one network:

```
culvertctl why
culvertctl why client=192.0.2.0/24
```

Look at a client, block it for an hour, and end what it has open:

```
culvertctl connections client=192.0.2.7
culvertctl block 192.0.2.7 --for 1h
culvertctl kill client=192.0.2.7
```

Watch what happens to a client's connections:

```
$ culvertctl trace client=192.0.2.7
14:02:07.311Z tracing; Ctrl-C ends it
14:02:09.520Z #812 +0.000004s accepted listener=db client=192.0.2.7:50112 worker=1
14:02:09.520Z #812 +0.000061s connecting pool=db server=10.0.0.5:5432 source=10.0.0.2:41234 retries=0
14:02:09.521Z #812 +0.000390s connected server=10.0.0.5:5432 source=10.0.0.2:41234 connect_seconds=0.000371
14:02:09.521Z #812 +0.000422s read side=client bytes=8
```

Take a server out for maintenance, and put it back:

```
culvertctl drain postgres/10.0.0.6:5432 --over 30s --wait
culvertctl enable postgres/10.0.0.6:5432
```

Find the real client of a PostgreSQL session. The server's *client_addr* and
*client_port* are the connection's *source*; once it has ended, search the access log
for the same value:

```
psql -tA -F : -c "select client_addr, client_port from pg_stat_activity where pid = 4711"
culvertctl connections source=10.0.0.2:41234
```

An IPv6 address goes in brackets. List the queries that have had no answer for a minute,
and end the sessions that have sat unused for an hour:

```
culvertctl connections --wide waiting_for=server idle=1m
culvertctl kill listener=db waiting_for=client idle=1h
```

Ask without *culvertctl*:

```
echo stats | socat - UNIX-CONNECT:/run/culvert/control.sock
```

# SEE ALSO

*culvertd*(8), *culvert.yaml*(5)
