# The real binaries on loopback. tests/support/harness.h says how to write a case.

check_PROGRAMS += tests/system-tests
TESTS += tests/system-tests

# Most cases only wait, so many more run at once than there are CPUs.
TESTS_ENVIRONMENT = CRITERION_JOBS=$${CRITERION_JOBS:-24}

tests_system_tests_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/tests $(TEST_CFLAGS) \
	-DSOURCE_DIR='"$(abs_top_srcdir)"' -DBUILD_DIR='"$(abs_top_builddir)"'
tests_system_tests_LDADD = $(JANSSON_LIBS) $(DAEMON_LIBS) $(TEST_LIBS) -lm
tests_system_tests_SOURCES = \
	tests/support/background.c tests/support/background.h \
	tests/support/certificates.c tests/support/certificates.h \
	tests/support/checks.c tests/support/checks.h \
	tests/support/control.c tests/support/control.h \
	tests/support/culvertctl.c tests/support/culvertctl.h \
	tests/support/culvertd.c tests/support/culvertd.h \
	tests/support/databases.c tests/support/databases.h \
	tests/support/dns.c tests/support/dns.h \
	tests/support/dns_server.c tests/support/dns_server.h \
	tests/support/handshakes.c tests/support/handshakes.h \
	tests/support/harness.c tests/support/harness.h \
	tests/support/netns.c tests/support/netns.h \
	tests/support/no_resolver.c \
	tests/support/offloaded.c tests/support/offloaded.h \
	tests/support/openings.c tests/support/openings.h \
	tests/support/payload.c tests/support/payload.h \
	tests/support/process.c tests/support/process.h \
	tests/support/programs.c tests/support/programs.h \
	tests/support/proxied.c tests/support/proxied.h \
	tests/support/rest.c tests/support/rest.h \
	tests/support/rig.c tests/support/rig.h \
	tests/support/scene.c tests/support/scene.h \
	tests/support/scratch.c tests/support/scratch.h \
	tests/support/sockets.c tests/support/sockets.h \
	tests/support/sshd.c tests/support/sshd.h \
	tests/support/syslog_server.c tests/support/syslog_server.h \
	tests/support/takeover.c tests/support/takeover.h \
	tests/support/tls_stream.c tests/support/tls_stream.h \
	tests/support/traffic.c tests/support/traffic.h \
	tests/support/tsan.c \
	tests/support/upgrades.c tests/support/upgrades.h \
	tests/support/visits.c tests/support/visits.h \
	tests/support/wait.c tests/support/wait.h \
	tests/support/wire.c tests/support/wire.h

tests_system_tests_SOURCES += \
	tests/system/model/end.c tests/system/model/end.h \
	tests/system/model/hazards.c tests/system/model/hazards.h \
	tests/system/model/model.c tests/system/model/model.h

# Without CFLAGS, so that a sanitizer's runtime is not loaded with them.
preloads = tests/serial_lookups.so tests/takeover.so
$(preloads): tests/%.so: tests/support/preload/%.c tests/support/preload/takeover.h
	$(AM_V_CCLD)$(MKDIR_P) tests && \
		$(CC) -D_GNU_SOURCE -I$(top_srcdir)/tests $(AM_CFLAGS) -shared -fPIC -o $@ $< -ldl
EXTRA_tests_system_tests_DEPENDENCIES = $(preloads)
EXTRA_DIST += tests/support/preload/serial_lookups.c tests/support/preload/takeover.c \
	tests/support/preload/takeover.h tests/support/tsan.supp
CLEANFILES += $(preloads)

EXTRA_DIST += tests/system/states/record \
	tests/system/states/version-1.state tests/system/states/version-1.json \
	tests/system/states/version-2.state tests/system/states/version-2.json

# The cases, one file a line.
tests_system_tests_SOURCES += tests/system/model_test.c
tests_system_tests_SOURCES += tests/system/relay_test.c
tests_system_tests_SOURCES += tests/system/balance_test.c
tests_system_tests_SOURCES += tests/system/balance_cost_test.c
tests_system_tests_SOURCES += tests/system/failover_test.c
tests_system_tests_SOURCES += tests/system/maintenance_test.c
tests_system_tests_SOURCES += tests/system/outages_test.c
tests_system_tests_SOURCES += tests/system/replication_test.c
tests_system_tests_SOURCES += tests/system/dialling_test.c
tests_system_tests_SOURCES += tests/system/discovery_test.c
tests_system_tests_SOURCES += tests/system/srv_test.c
tests_system_tests_SOURCES += tests/system/source_test.c
tests_system_tests_SOURCES += tests/system/checks_test.c
tests_system_tests_SOURCES += tests/system/certificate_choice_test.c
tests_system_tests_SOURCES += tests/system/certificate_files_test.c
tests_system_tests_SOURCES += tests/system/certificate_renewal_test.c
tests_system_tests_SOURCES += tests/system/check_mysql_test.c
tests_system_tests_SOURCES += tests/system/check_postgres_test.c
tests_system_tests_SOURCES += tests/system/check_redis_test.c
tests_system_tests_SOURCES += tests/system/check_secrets_test.c
tests_system_tests_SOURCES += tests/system/check_tls_test.c
tests_system_tests_SOURCES += tests/system/admission_test.c
tests_system_tests_SOURCES += tests/system/proxy_protocol_test.c
tests_system_tests_SOURCES += tests/system/routing_clients_test.c
tests_system_tests_SOURCES += tests/system/routing_http_test.c
tests_system_tests_SOURCES += tests/system/routing_postgres_test.c
tests_system_tests_SOURCES += tests/system/routing_test.c
tests_system_tests_SOURCES += tests/system/interop_test.c
tests_system_tests_SOURCES += tests/system/reload_test.c
tests_system_tests_SOURCES += tests/system/reload_auto_test.c
tests_system_tests_SOURCES += tests/system/reload_listeners_test.c
tests_system_tests_SOURCES += tests/system/reload_pools_test.c
tests_system_tests_SOURCES += tests/system/upgrade_test.c
tests_system_tests_SOURCES += tests/system/upgrade_connections_test.c
tests_system_tests_SOURCES += tests/system/upgrade_failures_test.c
tests_system_tests_SOURCES += tests/system/upgrade_fallback_test.c
tests_system_tests_SOURCES += tests/system/upgrade_names_test.c
tests_system_tests_SOURCES += tests/system/upgrade_pause_test.c
tests_system_tests_SOURCES += tests/system/upgrade_memory_test.c
tests_system_tests_SOURCES += tests/system/upgrade_logs_test.c
tests_system_tests_SOURCES += tests/system/endurance_test.c
tests_system_tests_SOURCES += tests/system/postgres_test.c
tests_system_tests_SOURCES += tests/system/stored_state_test.c
tests_system_tests_SOURCES += tests/system/ending_test.c
tests_system_tests_SOURCES += tests/system/timeouts_test.c
tests_system_tests_SOURCES += tests/system/sigstop_test.c
tests_system_tests_SOURCES += tests/system/threads_test.c
tests_system_tests_SOURCES += tests/system/rebalance_test.c
tests_system_tests_SOURCES += tests/system/ready_test.c
tests_system_tests_SOURCES += tests/system/status_test.c
tests_system_tests_SOURCES += tests/system/resources_test.c
tests_system_tests_SOURCES += tests/system/scaling_test.c
tests_system_tests_SOURCES += tests/system/addresses_test.c
tests_system_tests_SOURCES += tests/system/variables_test.c
tests_system_tests_SOURCES += tests/system/zones_test.c
tests_system_tests_SOURCES += tests/system/listen_options_test.c
tests_system_tests_SOURCES += tests/system/port_ranges_test.c
tests_system_tests_SOURCES += tests/system/instances_test.c
tests_system_tests_SOURCES += tests/system/secrets_test.c
tests_system_tests_SOURCES += tests/system/startup_test.c
tests_system_tests_SOURCES += tests/system/flags_test.c
tests_system_tests_SOURCES += tests/system/logging_test.c
tests_system_tests_SOURCES += tests/system/systemd_test.c
tests_system_tests_SOURCES += tests/system/stop_test.c
tests_system_tests_SOURCES += tests/system/programs_test.c
tests_system_tests_SOURCES += tests/system/network_test.c
tests_system_tests_SOURCES += tests/system/offload_test.c
tests_system_tests_SOURCES += tests/system/offload_loader_test.c
tests_system_tests_SOURCES += tests/system/offload_paths_test.c
tests_system_tests_SOURCES += tests/system/offload_kept_test.c
tests_system_tests_SOURCES += tests/system/offload_programs_test.c
tests_system_tests_SOURCES += tests/system/support_test.c
tests_system_tests_SOURCES += tests/system/access_log_test.c
tests_system_tests_SOURCES += tests/system/log_destinations_test.c
tests_system_tests_SOURCES += tests/system/commands_test.c
tests_system_tests_SOURCES += tests/system/completion_test.c
tests_system_tests_SOURCES += tests/system/control_clients_test.c
tests_system_tests_SOURCES += tests/system/large_replies_test.c
tests_system_tests_SOURCES += tests/system/culvertctl_test.c
tests_system_tests_SOURCES += tests/system/locations_test.c
tests_system_tests_SOURCES += tests/system/manual_test.c
tests_system_tests_SOURCES += tests/system/examples_test.c
tests_system_tests_SOURCES += tests/system/metrics_test.c
tests_system_tests_SOURCES += tests/system/monitoring_test.c
tests_system_tests_SOURCES += tests/system/top_test.c
tests_system_tests_SOURCES += tests/system/why_test.c
tests_system_tests_SOURCES += tests/system/trace_test.c
tests_system_tests_SOURCES += tests/system/tls_accept_test.c
tests_system_tests_SOURCES += tests/system/tls_dial_test.c
tests_system_tests_SOURCES += tests/system/tls_relay_test.c
tests_system_tests_SOURCES += tests/system/tls_upgrade_test.c
tests_system_tests_SOURCES += tests/system/tls_clients_test.c
tests_system_tests_SOURCES += tests/system/tls_nonces_test.c
tests_system_tests_SOURCES += tests/support/tls_proxied.c tests/support/tls_proxied.h
