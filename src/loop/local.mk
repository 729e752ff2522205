src_libculvert_a_SOURCES += \
	src/loop/blocking.c src/loop/blocking.h \
	src/loop/group.c src/loop/group.h \
	src/loop/loop.c src/loop/loop.h \
	src/loop/reference.h \
	src/loop/rerun.h
