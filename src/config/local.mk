src_libculvert_a_SOURCES += \
	src/config/address_values.c \
	src/config/arena.c src/config/arena.h \
	src/config/build.c src/config/build.h \
	src/config/config.h \
	src/config/diff.c \
	src/config/document.c \
	src/config/files.c src/config/files.h \
	src/config/flags.c src/config/flags.h \
	src/config/inputs.c src/config/inputs.h \
	src/config/keys.c src/config/keys.h \
	src/config/link.c \
	src/config/loader.c src/config/loader.h \
	src/config/merge.c \
	src/config/names.c src/config/names.h \
	src/config/node.c src/config/node.h \
	src/config/overlap.c \
	src/config/part.c src/config/part.h \
	src/config/port_ranges.c \
	src/config/print.c src/config/print.h \
	src/config/read.c src/config/read.h \
	src/config/routes.c src/config/routes.h \
	src/config/rules.c src/config/rules.h \
	src/config/scalars.c src/config/scalars.h \
	src/config/syntax.c src/config/syntax.h \
	src/config/variables.c src/config/variables.h \
	src/config/writers.c src/config/writers.h
