src_libculvert_a_SOURCES += \
	src/net/acceptor.c src/net/acceptor.h \
	src/net/batch.c src/net/batch.h \
	src/net/buffer_pool.c src/net/buffer_pool.h \
	src/net/cached_file.c src/net/cached_file.h \
	src/net/channel.c src/net/channel.h \
	src/net/dns.c src/net/dns.h \
	src/net/dns_search.c src/net/dns_search.h \
	src/net/hosts_file.c src/net/hosts_file.h \
	src/net/listen.c src/net/listen.h \
	src/net/pump.c src/net/pump.h \
	src/net/resolve.c src/net/resolve.h \
	src/net/socket.c src/net/socket.h \
	src/net/tcp_path.c src/net/tcp_path.h \
	src/net/transport.h
