src_libculvert_a_SOURCES += \
	src/net/acceptor.c src/net/acceptor.h \
	src/net/batch.c src/net/batch.h \
	src/net/channel.c src/net/channel.h \
	src/net/listen.c src/net/listen.h \
	src/net/resolve.c src/net/resolve.h \
	src/net/socket.c src/net/socket.h \
	src/net/stock.c src/net/stock.h
