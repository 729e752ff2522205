src_libculvert_a_SOURCES += \
	src/listen/bind.c src/listen/bind.h \
	src/listen/binding.c src/listen/binding.h \
	src/listen/boss.c src/listen/boss.h \
	src/listen/known_hosts.c src/listen/known_hosts.h \
	src/listen/listen_socket.c src/listen/listen_socket.h \
	src/listen/socket_file.c src/listen/socket_file.h
