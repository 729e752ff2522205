#include "plan.h"

#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static _Noreturn void usage(void) {
    errx(2, "usage: [-d DEPTH] [-r RATE] [-s SIP] [-n NAMES] [-a SOURCES] [-c] [-t] [-u] [-p] "
            "IPV4 PORT REQUEST:REPLY...");
}

static unsigned parse_number(const char *text, unsigned min, unsigned max) {
    char *end;
    const unsigned long number = strtoul(text, &end, 10);
    if (end == text || *end != '\0' || number < min || number > max)
        errx(2, "%s is not a number from %u to %u", text, min, max);
    return (unsigned)number;
}

static void parse_option(Plan *plan, int option) {
    switch (option) {
    case 'd':
        plan->depth = parse_number(optarg, 1, 1000);
        break;
    case 'r':
        plan->rate = parse_number(optarg, 0, 1000000);
        break;
    case 's':
        plan->sip = parse_number(optarg, 0, INT_MAX);
        break;
    case 'n':
        plan->names = parse_number(optarg, 0, 100000);
        break;
    case 'a':
        plan->sources = parse_number(optarg, 0, 3000);
        break;
    case 'c':
        plan->churn = true;
        break;
    case 't':
        plan->tls = true;
        break;
    case 'u':
        plan->resume = true;
        break;
    case 'p':
        plan->proxy_header = true;
        break;
    default:
        usage();
    }
}

static Exchange parse_exchange(const char *text) {
    Exchange exchange;
    if (sscanf(text, "%" SCNu64 ":%" SCNu64, &exchange.request, &exchange.reply) != 2 ||
        exchange.request == 0 || exchange.reply == 0)
        errx(2, "%s is not REQUEST:REPLY, two sizes in bytes", text);
    return exchange;
}

Plan plan_parse(int argc, char **argv) {
    Plan plan = {.address.sin_family = AF_INET, .depth = 1};
    for (int option; (option = getopt(argc, argv, "d:r:s:n:a:ctup")) != -1;)
        parse_option(&plan, option);

    const int exchanges = argc - optind - 2;
    if (exchanges < 1 || exchanges > PLAN_MAX_EXCHANGES ||
        inet_pton(AF_INET, argv[optind], &plan.address.sin_addr) != 1)
        usage();
    plan.address.sin_port = htons((uint16_t)parse_number(argv[optind + 1], 1, UINT16_MAX));
    for (int i = optind + 2; i < argc; i++)
        plan.exchanges[plan.exchange_count++] = parse_exchange(argv[i]);
    return plan;
}
