src_libculvert_a_SOURCES += \
	src/service/access_log_reopen.c src/service/access_log_reopen.h \
	src/service/certificates.c src/service/certificates.h \
	src/service/config_watch.c src/service/config_watch.h \
	src/service/cpu_count.c src/service/cpu_count.h \
	src/service/descriptor_limit.c src/service/descriptor_limit.h \
	src/service/file_poll.c src/service/file_poll.h \
	src/service/listener_identity.c src/service/listener_identity.h \
	src/service/pool_identity.c src/service/pool_identity.h \
	src/service/proxy_loop.c src/service/proxy_loop.h \
	src/service/publish.c src/service/publish.h \
	src/service/reconcile.c src/service/reconcile.h \
	src/service/reload.c src/service/reload.h \
	src/service/renewal.c src/service/renewal.h \
	src/service/service.c src/service/service.h \
	src/service/service_state.c src/service/service_state.h \
	src/service/snapshot.c src/service/snapshot.h
