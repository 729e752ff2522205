src_libculvert_a_SOURCES += \
	src/state/adopt.c \
	src/state/codec.h \
	src/state/format.h \
	src/state/records.c src/state/records.h \
	src/state/restore.c \
	src/state/save.c \
	src/state/state.h

EXTRA_DIST += src/state/README.md
