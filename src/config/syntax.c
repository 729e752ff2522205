#include "config/syntax.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define BYTE_ORDER_MARK 0xfeff
#define EXCERPT_MAX 1024
#define IPV6_CHARACTERS "0123456789abcdefABCDEF:."
#define BEFORE_A_VALUE " \t[{,"

int syntax_check_template(const char *text, struct buffer *errors) {
    const char *dollar = strchr(text, '$');
    const bool is_variable =
        dollar && (isalpha((unsigned char)dollar[1]) || (dollar[1] && strchr("{(_", dollar[1])));
    const bool is_enclosed =
        text[0] && strchr("%@<", text[0]) && strchr(text + 1, text[0] == '<' ? '>' : text[0]);
    if (is_variable || is_enclosed || strstr(text, "{{") || strstr(text, "{%") ||
        strstr(text, "<%"))
        return invalid(errors, SYNTAX_TEMPLATE);
    return 0;
}

static int check_character(uint32_t character, struct buffer *errors) {
    if (character != ' ' && text_is_space(character))
        return invalid(errors,
                       "there is %s (U+%04X) here; remove it, or type a plain space in its place",
                       character == 0xa0 ? "a no-break space" : "an unusual space", character);
    if (character == 0x2018 || character == 0x201c || character == 0x201e)
        return invalid(errors, "there is a curly quote (U+%04X) here; type straight quotes",
                       character);
    return 0;
}

static int check_characters(const char *text, bool only_ends, struct buffer *errors) {
    const size_t length = strlen(text);
    uint32_t character;
    for (size_t at = 0, size;
         at < length && (size = text_decode(text + at, length - at, &character)) > 0; at += size)
        if ((!only_ends || at == 0 || at + size == length) &&
            check_character(character, errors) < 0)
            return -EINVAL;
    return 0;
}

int syntax_check_characters(const char *text, struct buffer *errors) {
    return check_characters(text, false, errors);
}

int syntax_check_ends(const struct node *node, struct buffer *errors) {
    return node->plain ? check_characters(node->text, true, errors) : 0;
}

int syntax_diagnose(const char *text, struct buffer *errors) {
    return syntax_check_characters(text, errors) ?: syntax_check_template(text, errors);
}

/* Walks the text by UTF-8 characters or UTF-16 code units, counting lines and columns. */
struct cursor {
    const uint8_t *next;
    const uint8_t *end;
    yaml_encoding_t encoding;
    yaml_mark_t mark;
};

static unsigned cursor_next(struct cursor *cursor) {
    const uint8_t *start = cursor->next;
    uint32_t unit = *cursor->next++;
    if (cursor->encoding == YAML_UTF8_ENCODING) {
        const size_t size = text_decode((const char *)start, (size_t)(cursor->end - start), &unit);
        cursor->next = start + MAX(size, 1);
    } else if (cursor->next < cursor->end) {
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
 * Finds a no-break space or the like where YAML wants a plain one, up to the end of a line. Text
 * copied from a web page has them, and the parser often fails only lines later.
 */
static int check_separators(struct cursor cursor, size_t last_line, yaml_mark_t *mark,
                            struct buffer *errors) {
    unsigned previous = '\n', quote = 0; /* a comment counts as a quote up to the line's end */
    while (cursor.next < cursor.end && cursor.mark.line <= last_line) {
        *mark = cursor.mark;
        const unsigned unit = cursor_next(&cursor);
        const bool starts_word = previous < 0x80 && strchr("\n :-,[{", (int)previous);
        if (!quote && starts_word && unit != BYTE_ORDER_MARK && check_character(unit, errors) < 0)
            return -EINVAL;
        if (unit == '\n' || (unit == quote && quote != '#'))
            quote = 0;
        else if (!quote && (unit == '#' || unit == '"' || unit == '\''))
            quote = unit;
        previous = unit;
    }
    return 0;
}

/* What is wrong with an unquoted value that begins at `text`, if anything. */
static const char *value_hint(const char *text) {
    if (text[0] == '*' && (text[1] == ':' || text[1] == '.'))
        return "YAML takes an unquoted * for an alias; put it in quotes, as in \"*:80\" or "
               "\"*.example.com\"";
    const char *after_ip = text + 1 + strspn(text + 1, IPV6_CHARACTERS);
    if (*after_ip == '%')
        after_ip += strcspn(after_ip, "] ");
    if (text[0] == '[' && text[1] != ']' && strncmp(after_ip, "]:", 2) == 0)
        return "YAML takes an unquoted [ for a list; put the address in quotes, as in \"[::1]:80\"";
    char word[EXCERPT_MAX] = "";
    memcpy(word, text, strcspn(text, " "));
    if (syntax_check_template(word, NULL) < 0)
        return SYNTAX_TEMPLATE;
    if (strstr(word, ".{"))
        return "between brackets, a pattern with braces needs quotes, as in [\"*.{yaml,yml}\"]";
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
    if (strstr(problem, "sequence entries are not allowed"))
        return "; a list starts on a line of its own, and for a lone dash write \"-\"";
    if (strstr(problem, "unexpected ':'"))
        return "; put a value that ends in a colon in quotes";
    if (strstr(problem, "expected ':'"))
        return "; a key needs a colon and a space after it";
    return "";
}

struct origin syntax_origin(const char *file, const yaml_mark_t *mark) {
    return (struct origin){file, (unsigned)mark->line + 1, (unsigned)mark->column + 1};
}

void syntax_report(struct loader *loader, const char *file, const yaml_parser_t *parser,
                   const char *text, size_t length) {
    struct cursor cursor = {
        .next = (const uint8_t *)text,
        .end = (const uint8_t *)text + length,
        .encoding = parser->encoding,
    };
    /* Some of libyaml's failed allocations leave no error code, but none leaves a problem. */
    if (!parser->problem) {
        loader->out_of_memory = true;
        return;
    }
    if (parser->error == YAML_READER_ERROR) {
        /* For bytes that are not text, libyaml gives only an offset. */
        cursor.end = MIN(cursor.end, cursor.next + parser->problem_offset);
        while (cursor.next < cursor.end)
            cursor_next(&cursor);
        const struct origin origin = syntax_origin(file, &cursor.mark);
        loader_error(loader, &origin, "%s; save the file as plain text in UTF-8", parser->problem);
        return;
    }

    struct origin origin = syntax_origin(file, &parser->problem_mark);
    char line[EXCERPT_MAX];
    copy_line(cursor, parser->problem_mark.line, line);
    const char *hint = line_hint(line);
    char reason[REASON_MAX];
    yaml_mark_t mark;
    if (check_separators(cursor, parser->problem_mark.line, &mark, &BUFFER_OVER(reason)) < 0) {
        origin = syntax_origin(file, &mark);
        hint = reason;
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
