culvert.yaml(5)

# NAME

culvert.yaml - the settings of culvertd

# DESCRIPTION

The file is YAML. It names _listeners_, which accept clients, and _pools_ of
servers to relay them to. This is a whole file:

```
listeners:
  db:
    listen: ":5432"
    to: db1.internal:5432
```

*culvertd --check* reports every error in the file, and binds and resolves
nothing. *culvertd --print-config* prints the settings with their defaults filled
in, as a file that loads again. *culvertctl reload* applies a changed file.

Below, a key's default stands after it in brackets. A key without one is unset.

# VALUES

## Addresses

*7007*
	That port on 127.0.0.1, so a listener is reachable from this machine only.
	In a container, known by the variable *container*, that draws a warning.

*":7007"*, *"\*:7007"*
	That port on every IPv4 and IPv6 address. For listening only.

*10.0.0.1:7007*, *"[::1]:7007"*
	One address. *0.0.0.0* is every IPv4 address and *[::]* every IPv6 address,
	so the two can share a port. An IPv4-mapped address counts as IPv4.

*"[fe80::2%eth0]:7007"*
	A link-local IPv6 address with its zone: an interface's name or index. The
	name is looked up at each bind or connect, so *--check* passes without the
	interface, and a server is reached whenever the interface exists.

*db1.internal:7007*
	A host name. One that ends in a number, such as 10.0.0 or 010.0.0.1, is
	refused as a mistyped address.

*srv:\_db.\_tcp.example.com*
	The targets of that name's SRV records. For servers only.

*unix:*_path_
	A Unix socket. The absolute path is at most 107 bytes.

*systemd:*_name_
	The sockets that systemd passed under that *FileDescriptorName=*. For
	listening only.

Port 0 picks a free port, and is for listening only. YAML needs quotes around an
address that starts with *[* or *\**, and between brackets around one that starts
with a colon. A port mapping (8080:80) is an error.

## Port ranges

In *listen*, *to* and *servers*, and in their flags, a range can stand for the port:
*8000-8010*, *":8000-8010"*, *db1:8000-8010*. Both ends are included.

A server with one port gets the clients of the whole range. A server with a range gets
each client on the port in the same place, so all of the listener's addresses must be
ranges of that length. *protocol: postgres* takes no such server.

A server with a range is one server for balancing, limits, commands and statistics. Its
check goes to its first port, unless *check.port* names another. A refused connect is
retried, but does not count against it. When a reload widens or narrows its range, its
counts start again. It keeps its health, drain mark and active role if it is given by IP
address and has the same place in the list; otherwise it is a new server.

For passive FTP, give the control port and the data ports a listener and a pool each,
with the same hosts and weights and *balance: source_hash*. Both pools then choose the same
host for a client (see *hash_port*). The example ftp.yaml has the servers' side too.

Each listening port takes a descriptor, and a reload opens and closes only the ports that
change. It opens the new ones first, so moving a range needs descriptors for both.
Keep ranges outside *net.ipv4.ip_local_port_range*, or list them in
*net.ipv4.ip_local_reserved_ports*, or an outgoing connection may hold one of the ports.

## Address ranges

CIDR notation: *10.0.0.0/8*, *"2001:db8::/32"*, or a single address.
A range with bits set past its prefix, such as 10.1.2.3/8, is refused. An IPv6
range, even *::/0*, matches no IPv4 client. A client on a Unix socket
counts as 127.0.0.1.

## Quantities

A duration has a unit: *250ms*, *5s*, *1.5m*, *1h30m*, *2d*. It is at most ten
years. *off*, *false* and *0* switch it off, as they do a limit or a rate.

A rate is a whole number per second: *500/s*. A bandwidth is *10MiB/s*, in *B*,
*kB*, *MB*, *GB*, *KiB*, *MiB*, *GiB*, *kbit*, *Mbit* or *Gbit*. Numbers are
decimal, so 080 is 80.

## Names, paths and words

The name of a listener or a pool is 1 to 64 bytes with no space, control
character, slash or colon. A pool's name cannot be all digits.

A relative path starts from the directory of the file that it is written in. In a
flag, or when the file is /dev/stdin, it starts from the working directory. A file
whose name reads as a keyword or an address is written *./*_name_.
Templates and ~ are not expanded.

Booleans are *true*, *yes* or *on*, and *false*, *no* or *off*. Booleans and
keywords ignore letter case; keys and units do not. A list of one may be written
as its item alone.

## Variables

Any value in a file, but no key or flag, may hold these, with or without quotes:

*${*_NAME_*}*
	That environment variable. It is an error if it is not set.

*${*_NAME_*:-*_default_*}*
	The same, or _default_ if it is unset or empty.

*${file:*_path_*}*
	The text of that regular file, less a byte order mark and its last line end.

*${list:*_NAME_*}*, *${list:*_NAME_*:-*_default_*}*, *${list:file:*_path_*}*
	As a whole value or list item: the words between commas, spaces and line ends.

*$${*
	A literal *${*. Any other *$* is literal as it is, so *$*_NAME_ is not a variable.

A default or a path may hold variables in turn. What a variable or file holds is
only ever text: YAML, escapes and *${* mean nothing in it. A value that comes out
empty counts as left empty. *!!binary* values are not expanded.

```
listeners:
  cache:
    listen: ":${CACHE_PORT:-6379}"
    to:
      servers: ${list:CACHE_SERVERS:-10.0.2.1:6379,10.0.2.2:6379}
      check: {protocol: redis, password: ${CACHE_PASSWORD:-}}
```

A reload or an upgrade reads the files again. The environment stays as it was at
the start, so a changed variable needs a restart.

An error quotes a value as the file has it, and never what it expands to. So does
*--print-config* for a check's *password*, *http*, *send* and *expect*, with the
paths of *${file:}* made absolute. What any other key accepts, such as an address or a
user's name, is no secret, and shows in logs and replies as if it had been written out.

# THE DAEMON

*threads*
	A reload cannot change these; *culvertctl upgrade* does.

	*boss* [1]
		Threads that accept connections, up to 64. Each client goes to the worker
		with the fewest connections.

		With 0, the workers accept for themselves, and each keeps its clients unless it
		has clearly more than another. That saves a thread and a hand-off, so it is the
		better choice on one CPU. Where clients come fast, a boss hands them over in
		batches, and the two cost about the same. With 0, a new client can wait for a
		worker that is busy, and connections are spread less evenly.

	*workers* [auto]
		Threads that move bytes, up to 1024. *auto* is one for each CPU that the
		process may use, by its affinity and its cgroup's quota.

*max_connections* [auto]
	The global connection limit, over all listeners. At the limit, new clients wait
	in the listen backlog. *auto* is derived from the file descriptor limit.

*control*
	The path of the control (admin) socket, which is always a Unix socket. See
	*culvertd*(8) for the default.

*metrics*
	An address to serve HTTP on. / is a status page.
	/metrics is for Prometheus. /ready is a readiness
	probe: it answers 200, or 503 once the daemon is stopping.

*reload* [manual]
	With *auto*, the daemon reloads by itself when its files change. See *RELOAD* in
	*culvertd*(8).

*log*
	The daemon logs to standard error.

	*level* [info]
		*error*, *warning*, *info* or *debug*.

	*format* [text]
		*text* or *json*, for the access log too.

	*access* [off]
		Where the access log goes: one record for each connection that has ended.

		- *off*, also written *none*, *null* or *disabled*.
		- *stdout*, also written *"-"*, *console*, /dev/stdout, /dev/fd/1 or
		  /proc/self/fd/1.
		- *stderr*, also written /dev/stderr, /dev/fd/2 or /proc/self/fd/2.
		- *syslog*, also written *journal*, *journald* or /dev/log: the local syslog
		  socket, /dev/log, with the facility daemon. For a remote syslog server,
		  have the local one forward the records.
		- The path of a file. One named like a keyword is written *./syslog*.

*shutdown*
	Graceful shutdown: what follows SIGTERM, in this order.

	*delay* [off]
		Go on accepting for this long while /ready says 503, so that a load
		balancer in front can stop sending clients first.

	*quiet_period* [off]
		Close a connection, in an orderly way, once it has nothing undelivered and
		has been silent for this long. One that waits for its server (*waiting_for*
		in *culvertctl*(1)) is never closed this way: it gets its reply, or a reset at
		*timeout*. That includes any client that spoke last and expects no reply: a syslog
		sender, or an MQTT client after a QoS 0 message or an acknowledgement. Make the
		period longer than any pause inside a reply.

	*timeout* [15s]
		How long to drain. Connections that are left after it are reset. *off* and
		0 wait for ever.

*tuning*
	The defaults suit nearly every load.

	*io_ratio* [50]
		The percentage of a busy thread's time that is kept for I/O, against timers
		and tasks. 100 sets no budget.

	*reads_per_turn* [16]
		Accepts or reads for one socket before the next has its turn.

	*max_pending_tasks* [65536]
		Tasks that may wait for one thread before accepting pauses.

	*rebalance_interval* [250ms]
		How often workers compare their loads. One that has worked for at least an
		eighth of three intervals in a row, and twice as much as another, moves live
		connections to that one, unnoticed by either end. Both then pause for 2
		intervals, and for twice as long after each further move, up to 128.
		Connections that are being set up, or that the kernel forwards, stay where they
		are. *off* moves none.

	*io_uring* [auto]
		Batch reads and writes through io_uring. *auto* uses plain system calls
		where the kernel refuses it, *on* fails there, and *off* never tries.

	*splice* [auto]
		Zero-copy forwarding of bulk streams, with *splice*(2). *auto* or *off*.

	*offload_connections* [65536]
		The most connections that the kernel forwards at once, up to 1048576. The table
		takes 480 bytes for each, from when *offload* is first used. A reload can lower
		this, but only a restart makes the table larger.

# LISTENERS

*listeners*
	A map from names to the keys below. There must be at least one listener.

*listen*
	An address or a list of them. Required. No two addresses in the settings may
	overlap, as 7007 and ":7007" do.

*freebind* [false]
	Listen even on an IPv4 or IPv6 address that this host does not have, such as a
	floating (virtual) address that keepalived has given to another. Clients are served
	whenever the address is here. It needs no privilege, and also covers a *metrics*
	address with the same IP address.

*unix*
	Who may connect to the listener's *unix:* addresses. A new socket is its owner's
	alone until these are set, and a reload changes them in place. For *systemd:*
	addresses, use *SocketMode=* and *SocketGroup=* instead.

	*mode*
		Permissions from 600 to 777, always octal: 660, 0660 and "0660" are the same.
		A client needs write permission. The default is 660 with a *group*, and 666 without.

	*group*
		A group's name or number. Unless it is root, the daemon must be a member. For the
		service, add *SupplementaryGroups=*_group_ and *SystemCallFilter=fchownat* with
		*systemctl edit culvert*, and restart it. Its own group, *culvert*, needs neither.

*mode* [proxy]
	*proxy* needs *to*, *routes* or both. *echo* sends clients' bytes back to
	them, and takes neither.

*protocol* [tls]
	What clients start with, and so where *routes* finds a name: *tls*, *postgres* (see
	*ROUTING POSTGRESQL*) or *http* (see *ROUTING HTTP*).

*tls*
	TLS termination: a map of the keys below. The servers then get plain text, unless
	their pool has *tls* too. *false* undoes a default.

	*certificate*
		A PEM file with a certificate and its chain, a *glob*(7) pattern, or a list of
		them. Required. Each client gets the one that fits its server name and key type.
		See *CERTIFICATES*.

	*key*
		The private key's PEM file: one for all certificates, or a list with one for each
		item of *certificate*. Without it, the key is in the certificate's file, or beside
		it with the ending .key.

	*client_ca*
		Mutual TLS: a PEM file of authorities. Every client must show a certificate that
		one of them issued.

	*alpn*
		Up to 16 application protocols that the servers speak, the most preferred first,
		as in *[h2, http/1.1]*. A client that offers only others is refused, and one that
		offers none is served.

	*min_version* [1.2]
		The oldest version of TLS to accept: *1.2* or *1.3*.

*to*
	The backend (upstream): a pool's name, an address, a list of addresses, or a
	pool's keys. A pool written here has the listener's name.

*routes*
	SNI routing: a map from server names to anything that *to* takes, to a route with the
	keys below, or to a list of up to 16 routes. TLS is passed through unless the listener
	has *tls*. An exact name wins, then the longest wildcard
	(*"\*.example.com"* matches at any depth), then the catch-all *"\*"*, which
	takes any ClientHello. Letter case and a final dot do not matter. Where there is
	no *"\*"*, a route named *default*, *\_* or *\_default\_* is the catch-all.

	A client that matches no route, does not speak TLS, or stays silent until the
	handshake timeout goes to *to*; without that it is reset. A listener with *tls* serves
	no client in plain text.

	Of a name's routes, the first that fits takes the client. If none does, the next best
	name is tried. A pool written in a route is named _listener_:_name_, and with *alpn*
	_listener_:_name_:_n_, by its place in the list.

	*to*
		As the listener's. Required.

	*alpn*
		A protocol, or a list of up to 16. The route fits only a client that offers one of
		them. Where TLS is terminated, the first that the client offers is chosen.

	*passthrough* [false]
		Leave TLS to the server, though the listener has *tls*. Its *client_ca* does not
		apply then, and the pool cannot have *tls*.

*timeouts*
	A timeout ends a connection with a reset, so that a cut stream never looks
	complete.

	*connect* [5s]
		For each attempt to connect to a server, with any TLS handshake.

	*queue* [auto]
		How long a client may wait for a server. With *auto* it waits for *connect*
		while all are full, is reset at once while none is up, and waits 30s for a
		failover. With a duration it waits that long in each of these cases, and
		goes on trying past *retries*. *off* is no limit.

	*handshake* [5s]
		In total, for a client's PROXY header, TLS handshake and other bytes that routes go by.

	*idle* [1h]
		No progress in either direction. *culvertd --idle* sets it for every
		listener.

	*read_idle* [off]
		Nothing from the client, while it is being read.

	*write_idle* [off]
		Nothing sent on to the client, whether or not anything is waiting.

	*half_closed* [auto]
		No progress once one side has finished sending. *auto* is the same as
		*idle*.

*on_idle* [close]
	What the last four timeouts do. *log* reports and counts each idle period, and
	keeps the connection.

*keepalive* [60s]
	Send TCP keepalive probes on both sockets after this much silence, and give up
	after as long again. While bytes are unacknowledged, the kernel's retransmissions
	stand in for the probes: a peer is given up on once it ignores one that left no
	earlier than the last probe would have. They grow ever further apart, so that can
	take about twice as long, or a little more for a bare end of stream. A live peer
	that does not read is never given up on; should it die with its window closed, four
	of the kernel's window probes must go unanswered, which can take minutes. It counts
	in whole seconds, up to about nine hours. A server's socket gets the option once
	the connection is a second old, which delays no probe.

*allow*
	An allowlist (ACL) of address ranges; other clients are refused.
	*[]* admits nobody, and leaving the key empty is an error.

*deny*
	A denylist of address ranges that are refused, even if *allow* has them.

*accept_proxy*
	The address ranges of trusted proxies, which must start with a PROXY protocol
	header, v1 or v2. The address in it is then the client's for *allow*, *deny*,
	blocks, *per_source*, *source_hash* and the logs. Any other peer is served at
	once, and is reset if it sends such a header.

*limits*
	A client past one of the first three is reset, and counted by that reason. A
	rate may burst by one second's worth.

	*connections*
		The connection limit: concurrent connections to this listener.

	*per_source*
		The connection limit for each client IP address.

	*accept_rate*
		The rate limit: new connections per second. Clients that *allow*, *deny*, a
		block or *per_source* refuses use none of it.

	*bandwidth*
		The bandwidth limit (throttle) for each connection, in each direction.

*offload* [false]
	Hand connections that last to the kernel, which forwards their packets at a
	fraction of the cost. They then bypass this host's firewall; see KERNEL FORWARDING
	in *culvertd*(8). It has no effect on an echo listener.

```
listeners:
  front:
    listen: [":443", "unix:/run/culvert/front.sock"]
    routes:
      api.example.com: [10.0.1.2:443, 10.0.1.3:443]
      "*.example.com": 10.0.1.9:443
    to: 10.0.1.1:22
    deny: [192.0.2.0/24]
    limits: {per_source: 100, accept_rate: 500/s}
```

This listener terminates TLS for all but one name, and leaves certificate challenges to
an ACME client:

```
listeners:
  front:
    listen: ":443"
    tls: {certificate: /etc/culvert/certs/*.pem}
    routes:
      git.example.com: {to: 10.0.1.7:443, passthrough: true}
      "*":
        - {to: 127.0.0.1:8443, alpn: acme-tls/1, passthrough: true}
        - {to: 10.0.1.9:80}
```

# ROUTING POSTGRESQL

With *protocol: postgres*, the name is the host that the client was given, which libpq 14
and later send in TLS. Culvert answers the SSLRequest and reads the ClientHello; direct TLS
(*sslnegotiation=direct*) works too. It declines GSSAPI encryption, which has no name, and
clients go on to TLS.

*Passed through*
	Without *tls*, or on a *passthrough* route, the server has the client's TLS. It needs
	*ssl = on*, and for direct TLS version 17. Client certificates and SCRAM's channel
	binding work as without a proxy.

*Terminated*
	With *tls*, a client without TLS gets an error, and *tls.alpn* defaults to postgresql. If
	the pool has *tls* too, a server offers channel binding, which clients use by default.
	Their login then fails unless the listener and the server have the same certificate, or
	they set *channel_binding=disable*.

*Plain text*
	It has no name, so it goes to *to*, or gets an error that says so. But clients retry in
	plain text when TLS or the login fails (*sslmode=prefer*, the default). Lest they end up
	in another cluster, an address cannot use plain text for 2s after it takes a route, or
	after such a connection ends within two minutes. Leave out *to* unless a mistyped name,
	an IP address and plain text should all reach that cluster.

*Cancelling a query*
	The request that psql sends for Ctrl-C has no name either. It goes, in plain text, to each
	server that the client's address has a session with on this listener. The others ignore it,
	though they see its key. This also works without *routes*, for a pool of several servers. A
	request that is sent in TLS is routed and balanced like a session.

With neither *routes* nor *tls*, the server negotiates for itself. If only the pool has
*tls*, clients are told to use plain text, and culvert encrypts it. That suits logins by the
pool's certificate, but not by SCRAM: libpq refuses a server that offers channel binding over
what it sees as plain text. A client that is silent until the handshake timeout is always reset.

# ROUTING HTTP

With *protocol: http*, the name is the Host of a connection's first HTTP/1 request, without
its port; a host in the request line overrides it. No byte is changed or added, so use
*send_proxy* to pass on the client's address. Later requests on the connection go to the same
server whatever their Host, so routes are no access control, and do not suit a client that
is itself a proxy and reuses connections across hosts.

A request without a host takes the route *"\*"*, and another protocol goes to *to*. A client
is reset if its request is malformed, has two Hosts, has more than 64 KiB before its body, or
has not come by the handshake timeout.

With *tls*, routes that have *alpn* or *passthrough* go by the ClientHello. For the others TLS
is terminated and the Host decides; without one, as in HTTP/2, the TLS server name does.

# POOLS

*pools*
	Groups of backend servers: a map from names to the keys below, or to a list of
	servers alone.

*servers*
	A list of addresses, or of maps with these keys. Required, but it may be *[]*. An
	address appears once in a pool.

	*address*
		A host name or an SRV name gives a server for each of its addresses: see
		*DISCOVERY*.

	*name*
		One word that stands for the server in commands. It is unique in its pool.

	*weight* [1]
		Its share of the clients, from 1 to 1000.

	*max_connections*
		The server's connection limit. When every server is full, a client is queued:
		see *timeouts.queue*.

	*hash_port*
		*source_hash* treats the server as if it had this port, so that two pools can agree on
		a host. A port range that is its host's only entry in the pool defaults to the first
		port that the host has in a *source_hash* pool without ranges.

	*backup* [false]
		Used only while no other server is up, and then only the first healthy backup
		in the list. Clients go back as soon as another is up, so a database needs
		*balance: failover* instead.

	*drain* [false]
		It gets no new clients. *culvertctl enable* overrides this until the next
		reload, and removing the key enables the server.

*balance* [round_robin]
	The load balancing algorithm: *round_robin*, *least_connections*, *failover* (see
	*FAILOVER*), or *source_hash*, which keeps a client address on one server (sticky
	sessions). That hash is consistent, and the same on every instance with the same
	servers.

*slow_start* [off]
	A server that comes up, is added or is enabled beside others starts with a
	sixteenth of its weight, and gains the rest over this time.

*retries* [2]
	Further tries when a connect fails, up to 16. Each goes to another server; with
	none left, it goes to the same ones after 0.5s.

*resolve_interval* [10s]
	The longest time between look-ups of a name. It is looked up sooner when its TTL runs
	out, but not within 1s. With *off*: only at a start, reload or upgrade, and while it has
	no answer.

*send_proxy* [off]
	*v1* or *v2*: start each connection to a server with a PROXY protocol header,
	which passes on the client's IP address. *v2* also describes TLS that was ended: see
	*TLS* in *culvertd*(8).

*source*
	The local address to connect from: one, a list of up to 256 addresses and ranges,
	or *client* (see *TRANSPARENT PROXYING*). A server is dialled from the addresses of
	its own family, and checks use the first. *[]* undoes a default.

	Each client address keeps one source address, also across restarts, so a server
	that bans by address bans that client alone. Clients of one /24 get different ones
	until the range is used up; others may share one by chance. When an address has no
	free port, up to seven others are tried.

	A range leaves out its network and broadcast addresses and 127.0.0.1, and must be
	local, or a start or reload fails. 127.0.0.0/8 is, but reaches only this host. For
	another, run *ip route add local* _range_ *dev lo* and route it to this host.

*on_down* [keep]
	*close* resets a server's connections, so that its clients reconnect, when it goes
	down, when its name no longer has its address, and when it stands in for a server
	that is back: as a backup, or at a later SRV priority.

*tls*
	TLS towards the servers (re-encryption, or stunnel's client mode): *true*, or a map of
	the keys below. *false* undoes a default.

	*ca*
		A PEM file of the authorities to trust, in place of the system's, which are in
		OpenSSL's default file or the one that *SSL_CERT_FILE* names.

	*server_name*
		The name that is sent, and that each server's certificate must have; or an IP
		address. Without it, that is the server's host name or address as written. For
		srv:\_db.\_tcp.example.com it is the record's target if that lies within
		example.com, and otherwise example.com, so that a forged answer cannot choose it.

	*certificate*
		A PEM file with a client certificate and its chain, for servers that ask for one.

	*key*
		Its private key, unless that is in the same file, or beside it with the ending .key.

	*verify* [true]
		*false* accepts any certificate, so whoever can intercept the connection can read
		it. Not with *ca*.

*check*
	Active health checks: *true* for a TCP connect, a *protocol* alone, as in *check:
	postgres*, or a map of the keys below.

	A checked server gets no client before its first result. That decides alone at the
	pool's start, while no other server is up, and when it replaces the last primary or
	the active server; otherwise a new server must pass *rise* checks. After a failed check or client connect, a server that is up is
	checked again in a quarter of *interval*.

	The TCP check resets before the handshake ends, so the server's program never sees
	it, and passes it even when hung. On a Unix socket or with a PROXY header it connects
	and closes in order.

	Without a check, a server that fails a connect is *failing*. One client tries it
	again after 2s, then 4s, and so on up to 30s; all do if no other server is left.

	A reload's list of changes and error messages hide *password*, *send*, *expect* and
	*http*, and a reply that repeats them is quoted only up to there.
	*--print-config* shows them, unless they come from variables.

	*protocol* [tcp]
		*tcp*, *postgres*, *mysql*, *redis* or *redis-primary*: see *DATABASE CHECKS*.
		Only *tcp* goes with *http*, *send* or *expect*.

	*user*
		For a database check.

	*password*
		For a database check.

	*database*
		For *postgres*.

	*interval* [2s]
		The time between checks.

	*timeout* [2s]
		For one whole check.

	*fall* [3]
		Failures in a row that mark a server down.

	*rise* [2]
		Successes in a row that mark it up again.

	*port*
		Check this port in place of the server's. Checks send the pool's PROXY
		header unless this is set.

	*http*
		An HTTP health check: the path to GET. Not with *send*.

	*status*
		The healthy HTTP status, or a list of them. Without it, any 2xx or 3xx.

	*host*
		The Host header and the TLS server name, with an optional port. It needs
		*http* or *tls*.

	*send*
		Up to 4096 bytes to send. The escapes \\r, \\n, \\t, \\0 and \\xNN work with
		any quotes or none, and beside them \\\\ is one backslash. Outside double
		quotes, text with none of the five is sent as written. For bytes from \\x80
		up, use single quotes, or *!!binary* and base64.

	*expect*
		Bytes, written the same way, that the reply must contain. It works with
		*send*, with *http* on the decoded body, or alone for a server that speaks first.

	*tls* [false]
		Check over TLS. In a pool with *tls*, this is the default and the pool's settings
		apply; write *false* for a *port* that speaks plain text. A server that refuses the
		pool's certificate fails the check, in TLS 1.3 too. In any other pool, the server's
		certificate is not verified unless *ca* is set.

	*ca*
		A PEM file of certificates to verify against: roots, intermediates or the
		server's own. The server's certificate must be
		for *host*, or else the server's name, SRV target or address. Needs *tls*.

```
listeners:
  db: {listen: ":5432", to: postgres}
pools:
  postgres:
    servers:
      - db1.internal:5432
      - {name: db2, address: "10.0.0.6:5432", max_connections: 200}
    balance: failover
    check: postgres
```

# CERTIFICATES

Listeners and pools speak TLS 1.3, and TLS 1.2 with ECDHE and AES-GCM or
ChaCha20-Poly1305, whatever the system's openssl.cnf allows. The key exchange groups and
signature algorithms are the system's. There is no 0-RTT data, renegotiation or
post-handshake authentication.

## Files

A certificate's file holds it and its intermediates, in any order, and may hold the key.
It is PEM, with any line ends, indentation or byte order mark, or DER for a single
certificate or key. Without *key*, the key of site.pem is in that file, site.key or
site.pem.key, and that of fullchain.pem may be in privkey.pem. A pattern passes over
folders and over files that hold only a key.

Keys are RSA of 2048 bits or more, ECDSA on P-256, P-384 or P-521, Ed25519 or Ed448.

A start, reload or upgrade is refused, with the file's name, if a file cannot be read or is
cut short, a key is missing, encrypted, weak or not the certificate's, or a file has a
certificate that is no part of the chain. *culvertd --check* also fails for a certificate
that has expired, is not valid yet or has the wrong purpose. The daemon only warns of those,
so that one of them does not keep all the others from serving. A missing intermediate is
not noticed, since only the client knows its roots.

## Which one a client gets

Those that list its server name, or else those with a wildcard for it (one label deep), or
else the first of *certificate* and any with the same names. A pattern's files count in
alphabetical order. The common name counts only in a certificate that lists no host and no
address.

Among these, valid ones come first, then ECDSA before RSA if the client takes both, and then
the one that expires last.

## Verification

With *client_ca*, and in a pool unless *verify* is *false*, the peer's chain must be within
its dates, fit its purpose, and reach a certificate in the CA file: a root, an intermediate
or the peer's own. A server's must also be for its name, except on a Unix socket without
*server_name*. Revocation lists and OCSP are not consulted.

## Renewal

No reload is needed. The daemon looks at every certificate, key and CA file once a second,
or up to every 3 seconds if there are thousands. It sees a file that is rewritten or renamed
into place, a symbolic link that is pointed elsewhere, as in a Kubernetes secret, and a file
that begins or ceases to match a pattern. Open connections are not affected.

If the new files are bad, or would replace a valid certificate with one that is not, the old
one stays in use. The log says why, and *culvert_certificate_renewal_ok* is 0 until that is
put right. A pattern that matches nothing any more keeps what it had.

## Resumption

Clients resume sessions by ticket for 2 hours, also across reloads and upgrades. The ticket
key changes every hour and is kept only in memory, so a restart or another instance means a
full handshake. A ticket is good for one listener and one server name, until the
certificates in *client_ca* change or one in the client's chain expires. Connections to servers are
not resumed.

## certbot

Only root can read certbot's keys, and the service runs as *culvert*. The hook
/usr/share/culvert/certbot-deploy-hook (below /usr/local after *make install*) copies a
certificate and its key to /etc/culvert/certs/_name_.pem, for that group alone. certbot
remembers the hook, and runs it at each renewal:

```
certbot certonly --standalone -d mqtt.example.com \\
    --deploy-hook /usr/share/culvert/certbot-deploy-hook
```

```
listeners:
  mqtt:
    listen: ":8883"
    tls: {certificate: /etc/culvert/certs/*.pem}
    to: 127.0.0.1:1883
```

For a certificate that certbot has already, add *--force-renewal* once. The hook takes another
folder from *CULVERT_CERTIFICATES* and another group from *CULVERT_GROUP*.

Do not use systemd's *LoadCredential=*: it copies a file only when the service starts, so the
daemon would never see a renewal.

# FAILOVER

With *balance: failover* (active-passive), one server at a time has clients. It implies
*check: true*.

The pool stays on its server for as long as that is up and not drained, across reloads
(also ones that rename it) and upgrades: there is no failback. Then it takes the first that is up, in the order of
the file, backups last. Every connection to the old server is reset before a client
reaches the new one. Until another server is up, they are reset only under *on_down:
close*.

Clients that come in the gap wait, for *timeouts.queue*. So do all after a failed connect,
until the next check has judged the server.

Draining or removing the active server is a planned switchover. Each of its connections
is reset once it is not waiting for a reply, and at the latest after 0.5s or the time of
*drain --over*.

A second server that passes its check is reported in the log, by *culvertctl servers* and
as *culvert_server_also_passing*. Culvert does not promote servers, and a restart starts
again from the first that is up.

A PostgreSQL hot standby passes *check: postgres*, and a MySQL replica *check: mysql*. Keep
one out of service with *drain: true* until it is promoted, or a crash of the primary sends
writers to a read-only server. To switch PostgreSQL from db1 to db2, within *timeouts.queue*:

. *culvertctl drain db1 --wait*. New clients now wait.
. On db1, *pg_ctl stop -m fast*, which sends the replica all that was committed.
. On db2, *pg_ctl promote*.
. Move *drain: true* from db2 to db1 in the file, and *culvertctl reload*.

# DATABASE CHECKS

Each decides as soon as the reply does, and with *tls* starts TLS in its protocol's own
way. A server at its connection limit is up, or with *redis-primary* keeps its state.

*postgres*
	Up when *pg_isready*(1) would say that it accepts connections, as a hot standby does
	too. *user* and *database* default to postgres, and no password is sent. Give this
	host a line in pg_hba.conf, or the server logs each check.

*mysql*
	For MySQL and MariaDB. With *user* or *password*, the login must succeed, by
	mysql_native_password or caching_sha2_password. Otherwise it logs in as culvert with
	no password, and a refusal counts as up; *CREATE USER culvert@*_proxy_ keeps that out
	of the server's log. Give checks an account of their own, since a wrong password
	counts towards max_password_errors. With caching_sha2_password, a host that poses as the
	server can learn the password unless *tls* and *ca* are set.

	These servers block a host that leaves logins unfinished. Check them only this way
	or with *check: true*: *send*, *expect*, *tls* alone, and *true* with *send_proxy* get
	the proxy blocked.

*redis*
	PING must succeed, so a server that is loading, busy or wants a password is down.

*redis-primary*
	It must also say role:master. An ACL user needs +ping and +info.

# DISCOVERY

A server's name is looked up in /etc/hosts, then in DNS as /etc/resolv.conf says; changes
to both are followed. A name that neither has ever answered is also tried with the other
sources in nsswitch.conf. One that does not resolve is no error: that server is down until
it does.

A and AAAA records are judged apart. A timeout, SERVFAIL or REFUSED keeps that family's
last addresses, and never hands the name to a later search domain. A name that no longer
exists loses its servers after 30s.

Each address is a server. Where a host has both families, its IPv6 addresses serve only
while none of its IPv4 ones works, so it counts once. A drained address keeps its mark for
ten minutes after it leaves the answer.

*srv:* takes servers, ports, weights and priorities from SRV records. A priority serves only
while no earlier one has a server up, and weights multiply the entry's. Each target is
followed like a host name. If the records move to targets that DNS fails to resolve, the old
ones stay, for 30s if the new ones do not exist. A name gives about 10,000 servers at most. A
target of "." leaves none.

# TRANSPARENT PROXYING

With *source: client*, a server sees the client's own address, or the one in its PROXY
header. The host's address is used for checks, Unix and link-local clients, clients of the
other family, and loopback clients of a remote server.

The daemon needs a capability. Grant it with *systemctl edit culvert*, then restart:

```
[Service]
AmbientCapabilities=CAP_NET_RAW
CapabilityBoundingSet=CAP_NET_RAW
```

Each server must route its replies through this host, which must deliver them locally.
Without that, checks pass but clients time out.

```
nft add table inet culvert
nft add chain inet culvert replies '{ type filter hook prerouting priority mangle; }'
nft add rule inet culvert replies meta l4proto tcp socket transparent 1 meta mark set 1
ip -4 rule add fwmark 1 lookup 100
ip -6 rule add fwmark 1 lookup 100
ip -4 route add local default dev lo table 100
ip -6 route add local default dev lo table 100
```

# DEFAULTS, INCLUDES AND ANCHORS

*defaults*
	Listener keys that every listener starts from, also those of included files and
	flags. Maps merge key by key and lists replace, except that *deny* lists are
	concatenated. Echo listeners ignore *to*, *routes* and *protocol*.

	It also takes every pool key but *servers*, for named pools and those written in
	place. A check inherits only what fits its kind, so a password never goes to
	another kind of server.

	Listeners and pools both have *tls*. Here it is the pools' if it is *true* or has *ca*,
	*server_name* or *verify*, and otherwise the listeners'. Whichever has a *certificate* of
	its own does not inherit *key*.

*include*
	A path or a *glob*(7) pattern, or a list of them. Each file holds only
	*listeners* and *pools*, and a name may be defined once over all files. A
	pattern may match nothing, but a plain path must exist. No file is read twice.
	Braces give alternatives, as in conf.d/\*.{yaml,yml}. The matches of a pattern
	are read in name order. There is no recursive \*\*/.

Anchors, aliases and *<<* merges work within one file. A key that starts with *x-*
is ignored, so anchors can be defined there. Directly under *listeners* or *pools* that
holds unless it has *listen* or *servers*, and under *routes* it is a name like any
other.

```
include: conf.d/*.yaml
defaults:
  timeouts: {idle: 10m}
  deny: [192.0.2.0/24]
x-checked: &checked
  check: {http: /health}
listeners:
  web:
    listen: ":80"
    timeouts: {connect: 1s}   # idle is still 10m
    to: {<<: *checked, servers: [10.0.5.1:80, 10.0.5.2:80]}
```

# ERRORS

Each error is a line of _file_:_line_:_column_: and what is wrong, counting from 1.
A mistake in the YAML itself hides the rest; past that, one run reports them all.

Unknown keys, repeated keys, unknown tags and a second document are errors. So is
an empty value for a key that has a default, though *null* is accepted where the
default is *off*. The file may be JSON, may have CRLF
line ends, and is UTF-8, or UTF-16 with a byte order mark.

# LIMITS

- 32 MiB for all files together.
- 32 levels of nesting.
- 65,535 ports in the port ranges of all listeners together.
- 4,000,000 keys and values, with aliases and *defaults* written out. A long value
  counts once more for every 64 bytes.
- 1,000 errors reported in one run.

The output of *--print-config* takes about 430 bytes for a listener with one
server, so past some 75,000 of them it is too large to load as a file.

# FILES

/etc/culvert/culvert.yaml
	The default; *culvertd --help* shows where this build looks.

# SEE ALSO

*culvertd*(8), *culvertctl*(1)
