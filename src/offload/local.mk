src_libculvert_a_SOURCES += \
	src/offload/layout.h \
	src/offload/loader.c src/offload/loader.h \
	src/offload/message.c src/offload/message.h \
	src/offload/offer.c src/offload/offer.h \
	src/offload/offload.c src/offload/offload.h src/offload/offload_state.c \
	src/offload/program.c src/offload/program.h \
	src/offload/table.c src/offload/table.h

bpf_sources = src/offload/bpf/hooks.c src/offload/bpf/forwarded.h src/offload/bpf/maps.h \
	src/offload/bpf/offered.h src/offload/bpf/rewrite.h src/offload/bpf/segment.h
EXTRA_DIST += $(bpf_sources)

# The loader needs the types that -g records, and version 3 has the atomic instructions.
bpf_flags = -target bpf -mcpu=v3 -O2 -g -std=gnu11 -ffreestanding -Wall -Wextra -Wshadow $(WERROR) \
	-I$(top_srcdir)/src $(BPF_CFLAGS) -idirafter /usr/include/$(shell $(CC) -print-multiarch)

tidy/src/offload/bpf/%.c: src/offload/bpf/%.c
	@clang-tidy --quiet $< -- $(bpf_flags) -fno-caret-diagnostics

if HAVE_BPF
src/offload/bpf/hooks.o: $(bpf_sources) src/offload/layout.h
	$(AM_V_CC)$(MKDIR_P) $(@D) && \
		$(CLANG) $(bpf_flags) -fdebug-prefix-map=$(abs_top_builddir)=. -c -o $@ $<
src/offload/program.$(OBJEXT): src/offload/bpf/hooks.o
CLEANFILES += src/offload/bpf/hooks.o
endif
