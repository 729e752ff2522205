# make fuzz: runs each libFuzzer target for FUZZ_SECONDS under ASan and UBSan. make fuzz-NAME runs one.
#
# To add a target, write tests/fuzz/NAME.c and name it below. It is linked against the whole
# library. A dictionary NAME.dict and a folder NAME.seeds beside it are used if they exist.
FUZZ_TARGETS =
FUZZ_TARGETS += certificate
FUZZ_TARGETS += config
FUZZ_TARGETS += exchange
FUZZ_TARGETS += hello
FUZZ_TARGETS += http
FUZZ_TARGETS += postgres
FUZZ_TARGETS += proxy
FUZZ_TARGETS += record
FUZZ_TARGETS += request
FUZZ_TARGETS += state

FUZZ_SECONDS = 60
FUZZ_CC = clang
FUZZ_CFLAGS = -g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all

# Objects, programs, grown corpora and failing inputs.
fuzz_out = tests/fuzz/out
fuzz_source = $(srcdir)/tests/fuzz
fuzz_library_objects = $(patsubst %.c,$(fuzz_out)/%.o,$(filter %.c,$(src_libculvert_a_SOURCES)))

EXTRA_DIST += tests/fuzz/fuzz.h $(FUZZ_TARGETS:%=tests/fuzz/%.c) \
	$(wildcard $(fuzz_source)/*.dict $(fuzz_source)/*.seeds)
CLEAN_FOLDERS += $(fuzz_out)

$(fuzz_out)/%.o: %.c
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(FUZZ_CC) $(DEFS) $(AM_CPPFLAGS) -I$(top_srcdir)/tests \
		$(AM_CFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(fuzz_out)/libculvert.a: $(fuzz_library_objects)
	$(AM_V_AR)rm -f $@ && $(AR) crs $@ $^

$(FUZZ_TARGETS:%=$(fuzz_out)/%): $(fuzz_out)/%: $(fuzz_out)/tests/fuzz/%.o $(fuzz_out)/libculvert.a
	$(AM_V_CCLD)$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer -o $@ $^ $(CULVERT_DEPENDENCY_LIBS) $(LIBS)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(fuzz_out)/%
	@$(MKDIR_P) $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
		-artifact_prefix=$<- $(addprefix -dict=,$(wildcard $(fuzz_source)/$*.dict)) \
		$<.corpus $(wildcard $(fuzz_source)/$*.seeds)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)
.PHONY: fuzz $(FUZZ_TARGETS:%=fuzz-%)

-include $(wildcard $(fuzz_out)/*/*/*.d)
