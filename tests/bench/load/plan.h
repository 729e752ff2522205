/* The command line that the client and the server share. README.md describes the workloads. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define PLAN_MAX_EXCHANGES 64

typedef struct {
    uint64_t request; /* bytes from the client */
    uint64_t reply;   /* bytes from the server, once it has the whole request */
} Exchange;

typedef struct {
    struct sockaddr_in address;
    Exchange exchanges[PLAN_MAX_EXCHANGES]; /* each connection goes round and round these */
    unsigned exchange_count;
    unsigned depth;    /* exchanges that a connection keeps in flight */
    unsigned rate;     /* exchanges begun per second; 0 begins one as soon as one ends */
    unsigned sip;      /* slow readers: `rate` reads per second in all, each of this many bytes */
    unsigned names;    /* open with a ClientHello for one of this many server names */
    unsigned sources;  /* connect from this many loopback addresses */
    bool churn;        /* a new connection for every exchange */
    bool tls;          /* the client speaks TLS, which the proxy ends */
    bool resume;       /* every handshake but a caller's first must resume its last session */
    bool proxy_header; /* the server expects a PROXY v1 line first */
} Plan;

/* Exits with the usage on a bad command line. */
Plan plan_parse(int argc, char **argv);

static inline const Exchange *plan_exchange(const Plan *plan, uint64_t index) {
    return &plan->exchanges[index % plan->exchange_count];
}
