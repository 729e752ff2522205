src_libculvert_a_SOURCES += \
	src/daemon/daemon.c src/daemon/daemon.h \
	src/daemon/signals.c src/daemon/signals.h \
	src/daemon/stop.c src/daemon/stop.h \
	src/daemon/systemd.c src/daemon/systemd.h

sbin_PROGRAMS += src/culvertd
src_culvertd_SOURCES = src/daemon/main.c
src_culvertd_LDADD = $(CULVERT_LIBS)
