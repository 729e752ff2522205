#include "config/syntax.h"

#include <string.h>

#define EXCERPT_MAX 1024
#define IPV6_CHARACTERS "0123456789abcdefABCDEF:."
#define BEFORE_A_VALUE " \t[{,"

/* Walks the text one code unit at a time, which is enough to find lines and ASCII in it. */
struct cursor {
    const uint8_t *next;
    const uint8_t *end;
    yaml_encoding_t encoding;
    yaml_mark_t mark;
};

static unsigned cursor_next(struct cursor *cursor) {
    unsigned unit = *cursor->next++;
    if (cursor->encoding != YAML_UTF8_ENCODING && cursor->next < cursor->end) {
        const unsigned second = *cursor->next++;
        unit = cursor->encoding == YAML_UTF16LE_ENCODING ? second << 8 | unit : unit << 8 | second;
    }
    cursor->mark.line += unit == '\n';
    cursor->mark.column = unit == '\n' ? 0 : cursor->mark.column + 1;
    return unit;
}

/* Copies the start of a line, with '?' for all that is not ASCII. */
static void copy_line(struct cursor cursor, size_t line, char excerpt[static EXCERPT_MAX]) {
    size_t length = 0;
    while (cursor.next < cursor.end && cursor.mark.line < line)
        cursor_next(&cursor);
    while (cursor.next < cursor.end && cursor.mark.line == line && length < EXCERPT_MAX - 1) {
        const unsigned unit = cursor_next(&cursor);
        excerpt[length++] = unit < 0x80 ? (char)unit : '?';
    }
    excerpt[length] = '\0';
}

/*
 * Finds a no-break space that stands where YAML wants a plain one, up to the end of a line. Text
 * copied from a web page has them, and the parser often fails only lines later.
 */
static bool find_no_break_space(struct cursor cursor, size_t last_line, yaml_mark_t *mark) {
    unsigned previous = '\n';
    bool in_free_text = false;
    while (cursor.next < cursor.end && cursor.mark.line <= last_line) {
        *mark = cursor.mark;
        unsigned unit = cursor_next(&cursor);
        if (cursor.encoding == YAML_UTF8_ENCODING && unit == 0xc2 && cursor.next < cursor.end)
            unit = cursor_next(&cursor); /* the second byte is the character's number */
        if (unit == 0xa0 && !in_free_text && previous < 0x80 && strchr("\n :-", (int)previous))
            return true;
        in_free_text = unit != '\n' && (in_free_text || unit == '#' || unit == '"' || unit == '\'');
        previous = unit;
    }
    return false;
}

/* What is wrong with an unquoted value that begins at `text`, if anything. */
static const char *value_hint(const char *text) {
    if (text[0] == '*' && (text[1] == ':' || text[1] == '.'))
        return "YAML takes an unquoted * for an alias; put it in quotes, as in \"*:80\" or "
               "\"*.example.com\"";
    if (text[0] == '[' && text[1] != ']' &&
        strncmp(text + 1 + strspn(text + 1, IPV6_CHARACTERS), "]:", 2) == 0)
        return "YAML takes an unquoted [ for a list; put the address in quotes, as in \"[::1]:80\"";
    return NULL;
}

static const char *line_hint(const char *line) {
    if (line[strspn(line, " -")] == '\t')
        return "a tab is used for indentation; YAML allows only spaces there";
    if (strncmp(line, "```", 3) == 0)
        return "this line is a Markdown fence; remove it and the one that closes it";
    bool in_brackets = false;
    for (const char *at = line; at && *at; at++) {
        if (at > line && !strchr(BEFORE_A_VALUE, at[-1]))
            continue;
        if (*at == '#' || (strchr("\"'", *at) && !(at = strchr(at + 1, *at))))
            break;
        if (value_hint(at))
            return value_hint(at);
        if (*at == ':' && in_brackets)
            return "between brackets, an address that starts with a colon needs quotes, as in "
                   "[\":80\"] or [\"::1\"]";
        in_brackets |= *at == '[' || *at == '{';
    }
    return NULL;
}

static const char *problem_hint(const char *problem) {
    if (strstr(problem, "mapping values are not allowed"))
        return "; check the indentation, and that a space follows each key's colon";
    if (strstr(problem, "expected key") || strstr(problem, "expected '-'"))
        return "; check the indentation";
    if (strstr(problem, "unexpected ':'"))
        return "; put a value that ends in a colon in quotes";
    if (strstr(problem, "expected ':'"))
        return "; a key needs a colon and a space after it";
    return "";
}

struct origin syntax_origin(const char *file, const yaml_mark_t *mark) {
    return (struct origin){file, (unsigned)mark->line + 1, (unsigned)mark->column + 1};
}

/* For bytes that are not text, libyaml gives only an offset. */
static void report_encoding(struct loader *loader, const char *file, const yaml_parser_t *parser,
                            struct cursor cursor) {
    cursor.end = MIN(cursor.end, cursor.next + parser->problem_offset);
    while (cursor.next < cursor.end)
        cursor_next(&cursor);
    const struct origin origin = syntax_origin(file, &cursor.mark);
    loader_error(loader, &origin, "%s; save the file as plain text in UTF-8", parser->problem);
}

static void report_grammar(struct loader *loader, const char *file, const yaml_parser_t *parser,
                           struct cursor cursor) {
    struct origin origin = syntax_origin(file, &parser->problem_mark);
    char line[EXCERPT_MAX];
    copy_line(cursor, parser->problem_mark.line, line);
    const char *hint = line_hint(line);
    yaml_mark_t mark;
    if (find_no_break_space(cursor, parser->problem_mark.line, &mark)) {
        origin = syntax_origin(file, &mark);
        hint = SYNTAX_NO_BREAK_SPACE;
    }
    if (hint)
        loader_error(loader, &origin, "%s", hint);
    else if (parser->context)
        loader_error(loader, &origin, "invalid YAML: %s %s that starts on line %zu%s",
                     parser->problem, parser->context, parser->context_mark.line + 1,
                     problem_hint(parser->problem));
    else
        loader_error(loader, &origin, "invalid YAML: %s%s", parser->problem,
                     problem_hint(parser->problem));
}

void syntax_report(struct loader *loader, const char *file, const yaml_parser_t *parser,
                   const char *text, size_t length) {
    const struct cursor cursor = {
        .next = (const uint8_t *)text,
        .end = (const uint8_t *)text + length,
        .encoding = parser->encoding,
    };
    /* Some of libyaml's failed allocations leave no error code, but none leaves a problem. */
    if (!parser->problem)
        loader->out_of_memory = true;
    else if (parser->error == YAML_READER_ERROR)
        report_encoding(loader, file, parser, cursor);
    else
        report_grammar(loader, file, parser, cursor);
}
