# All but the entry point and the screen is in the library, where the unit tests reach it.
src_libculvert_a_SOURCES += \
	src/ctl/activity.c src/ctl/activity.h \
	src/ctl/client.c src/ctl/client.h \
	src/ctl/dashboard.c src/ctl/dashboard.h \
	src/ctl/drain.c \
	src/ctl/options.c src/ctl/options.h \
	src/ctl/page.c src/ctl/page.h \
	src/ctl/reply.c src/ctl/reply.h \
	src/ctl/show.c src/ctl/show.h \
	src/ctl/show_stats.c \
	src/ctl/show_why.c \
	src/ctl/table.c src/ctl/table.h \
	src/ctl/trace.c

bin_PROGRAMS += src/culvertctl
src_culvertctl_SOURCES = src/ctl/main.c src/ctl/top.c
src_culvertctl_CPPFLAGS = $(AM_CPPFLAGS) $(NCURSES_CFLAGS)
src_culvertctl_LDADD = src/libculvert.a $(JANSSON_LIBS) $(NCURSES_LIBS)
