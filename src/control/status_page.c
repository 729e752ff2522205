#include "control/status_page.h"

#include <string.h>

#include "base/util.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument names new variables */
#define EMBED(symbol, file)                                                                        \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" PAGE_DIR "/" file "\"\n" #symbol       \
            "_end:\n.popsection");                                                                 \
    extern char symbol[], symbol##_end[]
/* NOLINTEND(bugprone-macro-parentheses) */

EMBED(page_html, "index.html");
EMBED(page_css, "style.css");
EMBED(page_icon, "icon.svg");
EMBED(page_main, "main.js");
EMBED(page_model, "model.js");
EMBED(page_view, "view.js");
EMBED(page_charts, "charts.js");
EMBED(page_format, "format.js");
EMBED(page_dom, "dom.js");

#define SCRIPT "text/javascript; charset=utf-8"

static const struct page_file files[] = {
    {"/", "text/html; charset=utf-8", page_html, page_html_end},
    {"/page/style.css", "text/css; charset=utf-8", page_css, page_css_end},
    {"/page/icon.svg", "image/svg+xml", page_icon, page_icon_end},
    {"/page/main.js", SCRIPT, page_main, page_main_end},
    {"/page/model.js", SCRIPT, page_model, page_model_end},
    {"/page/view.js", SCRIPT, page_view, page_view_end},
    {"/page/charts.js", SCRIPT, page_charts, page_charts_end},
    {"/page/format.js", SCRIPT, page_format, page_format_end},
    {"/page/dom.js", SCRIPT, page_dom, page_dom_end},
};

const struct page_file *status_page_find(const char *path) {
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (strcmp(path, files[i].path) == 0)
            return &files[i];
    return NULL;
}
