EXTRA_DIST += packaging/install-packages packaging/list-packages packaging/packages.txt

# Everything is below the prefix, so installing there needs no privileges. systemd reads these
# folders under /usr and /usr/local; for another prefix, give them to "make install".
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
completiondir = $(datadir)/bash-completion/completions
exampledir = $(docdir)/examples

# The one exception: logrotate reads only /etc, so an install that systemd can see goes there too.
logrotatedir = $(if $(filter /usr/etc /usr/local/etc,$(sysconfdir)),/etc,$(sysconfdir))/logrotate.d

systemdunit_DATA = packaging/culvert.service packaging/culvert-offload@.service
dist_systemdunit_DATA = packaging/culvert-offload.socket
example_DATA = packaging/culvert.socket $(wildcard $(srcdir)/conf/examples/*.yaml $(srcdir)/conf/examples/*.conf)
dist_pkgdata_SCRIPTS = packaging/certbot-deploy-hook
dist_pkgdata_DATA = packaging/monitoring/alerts.yml packaging/monitoring/dashboard.json
EXTRA_DIST += packaging/monitoring/alerts_test.yml
dist_doc_DATA = README.md NEWS docs/comparison.md docs/containers.md docs/instances.md

# SOURCE:DESTINATION, for files that are installed under another name.
renamed_files = \
	packaging/culvert.sysusers:$(sysusersdir)/culvert.conf \
	packaging/culvertctl.bash:$(completiondir)/culvertctl

# The same, for files that belong to the administrator once they are installed.
configuration_files = \
	conf/culvert.yaml:$(sysconfdir)/culvert/culvert.yaml \
	packaging/culvert.logrotate:$(logrotatedir)/culvert

split_pair = source="$(srcdir)/$${pair%%:*}"; target="$(DESTDIR)$${pair\#*:}"

EXTRA_DIST += $(example_DATA) conf/culvert.yaml packaging/build-deb packaging/debian \
	packaging/culvert.logrotate packaging/culvert.service.in packaging/culvert.sysusers \
	packaging/culvertctl.bash packaging/culvert-offload@.service.in
CLEANFILES += $(systemdunit_DATA)

container_files = .dockerignore packaging/container/Containerfile packaging/container/build-root \
	packaging/container/culvert.yaml
EXTRA_DIST += $(container_files) packaging/kubernetes/culvert.yaml

packaging/%.service: packaging/%.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) packaging && sed -e 's|[@]bindir@|$(bindir)|g' \
		-e 's|[@]sbindir@|$(sbindir)|g' -e 's|[@]sysconfdir@|$(sysconfdir)|g' $< >$@

install-data-local:
	@set -e; for pair in $(renamed_files); do $(split_pair); \
		$(MKDIR_P) "$${target%/*}"; $(INSTALL_DATA) "$$source" "$$target"; \
	done
	@set -e; for pair in $(configuration_files); do $(split_pair); \
		if test -e "$$target" || test -L "$$target"; then echo "Keeping $$target"; \
		else $(MKDIR_P) "$${target%/*}"; $(INSTALL_DATA) "$$source" "$$target"; fi; \
	done

uninstall-local:
	@set -e; for pair in $(renamed_files); do $(split_pair); rm -f "$$target"; done
	@set -e; for pair in $(configuration_files); do $(split_pair); \
		if cmp -s "$$source" "$$target"; then rm "$$target"; \
		elif test -e "$$target"; then echo "Keeping $$target, which was changed"; fi; \
	done

deb: dist
	$(srcdir)/packaging/build-deb $(distdir).tar.gz
.PHONY: deb
