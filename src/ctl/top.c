/* The live screen. */
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <poll.h>

#include "ctl/client.h"
#include "ctl/dashboard.h"

#define REFRESH_INTERVAL SECOND
#define LATE_AFTER (2 * SECOND)

/* To spare a busy daemon, pause this many times as long as a sample took. */
#define BACKOFF_FACTOR 4
#define BACKOFF_MAX (5 * SECOND)

struct top {
    struct client *client;
    struct activity activity;
    struct buffer problem; /* why the last sample failed */
    attr_t attributes[STYLE_END];
    nanos asked;
    bool quit;
};

static void choose_attributes(struct top *top) {
    static const short colours[STYLE_END] = {
        [STYLE_GOOD] = COLOR_GREEN,
        [STYLE_WARNING] = COLOR_YELLOW,
        [STYLE_BAD] = COLOR_RED,
        [STYLE_GRAPH] = COLOR_CYAN,
    };
    top->attributes[STYLE_HEADING] = A_REVERSE;
    top->attributes[STYLE_STRONG] = top->attributes[STYLE_BAD] = A_BOLD;
    if (!colour_wanted(stdout) || start_color() == ERR || use_default_colors() == ERR)
        return;
    for (enum style style = STYLE_PLAIN; style < STYLE_END; style++)
        if (colours[style] && init_pair((short)style, colours[style], -1) == OK)
            top->attributes[style] |= (attr_t)COLOR_PAIR(style);
}

/* Lines are cut at the screen's edge. A line of headings becomes a bar. */
static void draw(const struct top *top) {
    cleanup_page struct page page = {.width = COLS, .clip = true};
    dashboard_render(&page, LINES, &top->activity, top->client->address.local.sun_path,
                     buffer_text(&top->problem));
    erase();
    const char *text = buffer_text(&page.text);
    for (int y = 0; y < LINES && strchr(text, '\n'); y++, text++) {
        const bool is_heading = *text == STYLE_HEADING;
        move(y, 0);
        for (int x = 0; *text != '\n';) {
            const struct glyph glyph = glyph_at(text);
            text += glyph.length;
            if (glyph.character < STYLE_END)
                attrset(top->attributes[glyph.character]);
            else if ((x += glyph.width) <= COLS)
                addnwstr(&glyph.character, 1);
        }
        if (is_heading)
            mvchgat(y, 0, -1, A_REVERSE, 0, NULL);
    }
    refresh();
}

/* Waits for a key or a resize, which both interrupt the wait, and acts on all that came. */
static void handle_keys(struct top *top, nanos timeout) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    poll(&input, 1, (int)((timeout + MILLISECOND - 1) / MILLISECOND));
    top->quit |= (input.revents & (POLLHUP | POLLERR | POLLNVAL)) != 0;
    for (int key; !top->quit && (key = getch()) != ERR;) {
        top->quit = key == 'q' || key == 'Q';
        if (key == KEY_RESIZE || key == '\f') {
            clearok(curscr, true);
            draw(top);
        }
    }
}

static bool keep_waiting(void *context) {
    struct top *top = context;
    if (top->problem.length == 0 && clock_now() - top->asked > LATE_AFTER) {
        buffer_puts(&top->problem, "waiting for culvertd to reply");
        draw(top);
    }
    handle_keys(top, 0);
    return !top->quit;
}

static int sample(struct top *top, struct buffer *errors) {
    cleanup_json json_t *stats = NULL;
    cleanup_json json_t *connections = NULL;
    top->asked = clock_now();
    int result = client_ask(top->client, "stats", &stats, errors);
    const nanos time = clock_now();
    if (result == 0)
        result = client_ask(top->client, "connections", &connections, errors);
    if (result == 0 && activity_update(&top->activity, stats, connections, time) < 0)
        return buffer_fail(errors, -ENOMEM, "out of memory\n");
    return result;
}

static int refresh_until_quit(struct top *top, struct buffer *errors) {
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return buffer_fail(errors, -ENOTTY, "cannot draw on this terminal; check TERM\n");
    cbreak();
    noecho();
    nodelay(stdscr, true);
    curs_set(0);
    choose_attributes(top);
    top->client->keep_waiting = keep_waiting;
    top->client->context = top;
    while (!top->quit) {
        draw(top);
        const nanos backoff = MIN(BACKOFF_FACTOR * (clock_now() - top->asked), BACKOFF_MAX);
        const nanos due = MAX(top->asked + REFRESH_INTERVAL, clock_now() + backoff);
        for (nanos left; !top->quit && (left = due - clock_now()) > 0;)
            handle_keys(top, left);
        struct buffer problem = {0};
        if (!top->quit)
            sample(top, &problem);
        buffer_free(&top->problem);
        top->problem = problem;
    }
    top->client->keep_waiting = NULL;
    endwin();
    delscreen(screen);
    return 0;
}

int top_run(struct client *client, struct buffer *errors) {
    struct top top = {.client = client};
    /* A wrong socket is best reported at the prompt. Later failures show on the screen. */
    const int result = sample(&top, errors) ?: refresh_until_quit(&top, errors);
    activity_free(&top.activity);
    buffer_free(&top.problem);
    return result;
}
