# The status page in Chromium. Both targets need root, for a network namespace of their own.
EXTRA_DIST += tests/page/browser.py tests/page/rig.py tests/page/screenshot.py \
	tests/page/test_page.py docs/status-page.png

.PHONY: check-page page-screenshot
check-page: $(bin_PROGRAMS) $(sbin_PROGRAMS)
	tsc --allowJs --checkJs --noEmit --strict --target es2022 --module es2022 \
		$(srcdir)/src/control/page/main.js
	python3 -B -m unittest discover -s $(srcdir)/tests/page

page-screenshot: $(bin_PROGRAMS) $(sbin_PROGRAMS)
	python3 -B $(srcdir)/tests/page/screenshot.py $(srcdir)/docs/status-page.png
