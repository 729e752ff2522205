EXTRA_DIST += tests/install/check-fresh tests/install/check-prefix tests/install/debian-root \
	tests/install/expect-relay

# Needs root and a git checkout, on Debian 12. It checks what is committed.
check-fresh:
	$(srcdir)/tests/install/check-fresh $(srcdir)
.PHONY: check-fresh
