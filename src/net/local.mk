src_libculvert_a_SOURCES += \
	src/net/acceptor.c src/net/acceptor.h \
	src/net/batch.c src/net/batch.h \
	src/net/buffer_pool.c src/net/buffer_pool.h \
	src/net/channel.c src/net/channel.h \
	src/net/listen.c src/net/listen.h \
	src/net/pump.c src/net/pump.h \
	src/net/resolve.c src/net/resolve.h \
	src/net/socket.c src/net/socket.h \
	src/net/transport.h
