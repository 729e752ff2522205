src_libculvert_a_SOURCES += \
	src/base/address.c src/base/address.h \
	src/base/buffer.c src/base/buffer.h \
	src/base/capabilities.c src/base/capabilities.h \
	src/base/cidr.c src/base/cidr.h \
	src/base/clock.h \
	src/base/counter.h \
	src/base/endpoint.c src/base/endpoint.h \
	src/base/file_stamp.c src/base/file_stamp.h \
	src/base/hash.c src/base/hash.h \
	src/base/heap.c src/base/heap.h \
	src/base/histogram.h \
	src/base/human.c src/base/human.h \
	src/base/json.c src/base/json.h \
	src/base/log.c src/base/log.h \
	src/base/log_file.c src/base/log_file.h \
	src/base/memory.h \
	src/base/rate.h \
	src/base/record.c src/base/record.h \
	src/base/sink.c src/base/sink.h \
	src/base/state.c src/base/state.h \
	src/base/text.c src/base/text.h \
	src/base/thread.c src/base/thread.h \
	src/base/units.c src/base/units.h \
	src/base/util.h
