#include "system/model/model.h"

#include "support/harness.h"
#include "support/offloaded.h"

#define FIRST_BOSSES 1
#define FIRST_WORKERS 2
#define STEPS_WHILE_FROZEN 30
#define ROUNDS_PER_BURST 16
#define STEPS_PER_HAZARD 10
#define LONGEST_HAZARD_DELAY_MS 16
#define SHORTEST_TIMEOUT_MS 20
#define SHORTEST_OFFLOADED_TIMEOUT_MS 150 /* long enough to be handed over first */

/* What one step has drawn. Every step draws the same amount, whatever the daemon has done. */
struct step {
    struct model *model;
    struct end *pair;
    struct end *end; /* one of the pair */
    size_t size;
    uint64_t dice;
};

static void take_step(struct model *model, bool may_wait);

static void do_write(const struct step *step) {
    end_write(step->end, step->size);
}

/* Its peer reads only now and then, so this soon leaves the daemon with unsent bytes. */
static void do_flood(const struct step *step) {
    end_write(step->end, 8 * MIB);
}

/* Many connections are active at once, which makes the daemon move some between its workers. */
static void do_burst(const struct step *step) {
    for (int round = 0; round < ROUNDS_PER_BURST; round++) {
        for (size_t i = 0; i < MODEL_CONNECTIONS; i++) {
            struct end *pair = step->model->connections[i];
            if (pair->may_be_cut) /* its timeout must still get the chance to run out */
                continue;
            end_write(&pair[round % 2], 1 + step->size % KIB);
            end_read(&pair[round % 2], 64 * KIB);
        }
    }
}

static void do_read(const struct step *step) {
    end_read(step->end, step->size);
}

static void do_half_close(const struct step *step) {
    end_finish(step->end);
}

static void do_close(const struct step *step) {
    end_close(step->end);
}

static void do_abort(const struct step *step) {
    end_abort(step->end);
}

static void do_catch_up(const struct step *step) {
    end_catch_up(step->end);
}

static void do_pause(const struct step *step) {
    pause_seconds((1 + step->dice % 4) / 1000.0);
}

static void await_request(struct model *model) {
    if (model->request < 0)
        return;
    cleanup_json json_t *reply = control_receive(fd_take(&model->request));
    if (json_object_get(reply, "error"))
        cr_assert_fail("a request failed: %s", json_text_at(reply, "error"));
}

/* An upgrade gives a handshake only so long, which a loaded machine may not keep to. */
static void connect_with_tls(const struct step *step, const char *address, bool may_be_cut) {
    struct model *model = step->model;
    await_request(model);
    struct tls_stream *client = NULL, *server = NULL;
    struct link link = {.client = client_connect(address)};
    if (model->options.has_tls_clients)
        client = tls_stream_connect(link.client, (step->dice >> 8) % TLS_SUITES);
    link.server = server_accept(&model->server);
    if (model->options.has_tls_server)
        server =
            tls_stream_accept(link.server, (step->dice >> 16) % TLS_SUITES, model->certificate);
    ends_init(step->pair, link, step->dice, may_be_cut);
    step->pair[0].tls = client;
    step->pair[1].tls = server;
}

static void do_connect(const struct step *step) {
    if (step->pair[0].open || step->pair[1].open)
        return;
    const struct model *model = step->model;
    const bool hasty = step->dice % 4 == 0;
    const char *address = hasty ? model->hasty_address : model->steady_address;
    if (model->certificate)
        connect_with_tls(step, address, hasty);
    else
        ends_init(step->pair, link_open(address, &model->server), step->dice, hasty);
}

static void finish_in_order(struct end pair[static 2]) {
    for (int i = 0; i < 2; i++) {
        end_finish(&pair[i]);
        end_catch_up(&pair[!i]);
    }
    end_close(&pair[0]);
    end_close(&pair[1]);
}

static void do_finish(const struct step *step) {
    finish_in_order(step->pair);
}

/* The dice choose which timeout cuts the hasty listener's connections, and how soon. */
static char *make_config(const struct model *model, uint64_t dice, bool with_new_name) {
    static const char *const timeouts[] = {"idle", "read_idle", "write_idle", "half_closed"};
    const bool offload = model->options.offload;
    const unsigned shortest = offload ? SHORTEST_OFFLOADED_TIMEOUT_MS : SHORTEST_TIMEOUT_MS;
    const char *pem = model->certificate ? model->certificate->path : NULL;
    cleanup_free char *listener_tls = format(", tls: {certificate: %s}", pem ?: "");
    cleanup_free char *pool_tls = format(", tls: {ca: %s, server_name: model.test}", pem ?: "");
    return format(
        "threads: {boss: %u, workers: %u}\n"
        "defaults: {to: {servers: ['%s']%s}, timeouts: {connect: 1m, handshake: 1m}%s%s}\n"
        "listeners:\n"
        "  steady: {listen: '%s'}\n"
        "  hasty: {listen: '%s', timeouts: {%s: %ums}}\n%s",
        model->bosses, model->workers, model->server.address,
        model->options.has_tls_server ? pool_tls : "", offload ? ", offload: true" : "",
        model->options.has_tls_clients ? listener_tls : "", model->steady_address,
        model->hasty_address, timeouts[dice % ARRAY_SIZE(timeouts)],
        shortest + (unsigned)(dice >> 8) % 80,
        model->options.upgrades == UPGRADES_WITH_HAZARDS ? hazards_listeners(with_new_name) : "");
}

/* The steps go on while the daemon is at it. */
static void begin_request(struct model *model, const char *request, uint64_t dice) {
    cleanup_free char *config = make_config(model, dice, false);
    await_request(model);
    culvertd_rewrite(model->daemon, "%s", config);
    model->request = control_send(model->daemon, request);
}

static void do_reload(const struct step *step) {
    begin_request(step->model, "reload", step->dice);
}

static void choose_threads(struct model *model, uint64_t dice) {
    model->bosses = (dice >> 16) % 3;
    model->workers = 1 + (dice >> 24) % 3;
}

/* After an upgrade that may have been refused, only the daemon knows. */
static void learn_threads(struct model *model) {
    cleanup_json json_t *stats = control_ok(model->daemon, "stats");
    model->bosses = model->workers = 0;
    size_t index;
    json_t *loop;
    json_array_foreach (json_at(stats, "loops"), index, loop) {
        model->bosses += strcmp(json_text_at(loop, "role"), "boss") == 0;
        model->workers += strcmp(json_text_at(loop, "role"), "worker") == 0;
    }
}

/* Each begins after a delay of its own, so that it may meet any phase of an upgrade. */
static void begin_hazards(struct model *model, unsigned hazards, bool with_delay) {
    for (enum hazard hazard = 0; hazard < HAZARD_COUNT; hazard++) {
        if (!(hazards >> hazard & 1))
            continue;
        const uint64_t dice = random_next(&model->random);
        if (with_delay)
            pause_seconds((dice >> 32) % LONGEST_HAZARD_DELAY_MS / 1000.0);
        hazard_begin(hazard, model->daemon, dice);
        for (int i = 0; i < STEPS_PER_HAZARD; i++)
            take_step(model, false);
    }
}

static void end_hazards(const struct model *model, unsigned hazards) {
    for (enum hazard hazard = 0; hazard < HAZARD_COUNT; hazard++)
        if (hazards >> hazard & 1)
            hazard_end(hazard, model->daemon);
}

void model_upgrade_with(struct model *model, unsigned hazards) {
    const uint64_t dice = random_next(&model->random);
    const unsigned stop = 1U << HAZARD_SIGSTOP, starve = 1U << HAZARD_FEW_DESCRIPTORS;
    /* A limit that falls in the midst of an exec would fail the loader, which nothing can catch. */
    const unsigned early = hazards & ((unsigned)(dice >> 40) | starve);
    const bool with_new_name = (hazards >> HAZARD_SILENT_DNS & 1) && (dice >> 50 & 1);
    await_request(model);
    choose_threads(model, dice);
    cleanup_free char *config = make_config(model, dice, with_new_name);
    culvertd_rewrite(model->daemon, "%s", config);

    begin_hazards(model, early, false);
    const int request = control_send(model->daemon, "upgrade");
    begin_hazards(model, hazards & ~early, true);
    end_hazards(model, hazards & stop);
    json_decref(control_receive(request));
    end_hazards(model, hazards & ~stop);

    /* This makes the Unix socket anew, and sets max_connections by the usual limit again. */
    learn_threads(model);
    begin_request(model, "reload", dice);
    await_request(model);
}

static void do_upgrade(const struct step *step) {
    struct model *model = step->model;
    if (model->options.upgrades == UPGRADES_WITH_HAZARDS) {
        model_upgrade_with(model, step->dice % (1U << HAZARD_COUNT));
    } else if (model->options.upgrades == UPGRADES_PLAIN) {
        choose_threads(model, step->dice);
        begin_request(model, "upgrade", step->dice);
    }
}

/* A client that is killed before it is dialled would leave link_open waiting, so this waits. */
static void do_kill(const struct step *step) {
    begin_request(step->model, "kill listener=hasty", step->dice);
    await_request(step->model);
}

/* The daemon then meets many events in one wake-up. */
static void do_freeze(const struct step *step) {
    struct model *model = step->model;
    await_request(model);
    process_freeze(model->daemon->process);
    for (int i = 0; i < STEPS_WHILE_FROZEN; i++)
        take_step(model, false);
    culvertd_signal(model->daemon, SIGCONT);
}

static const struct action {
    void (*perform)(const struct step *step);
    unsigned weight;
    bool waits; /* for the daemon, or for time to pass */
} actions[] = {
    {do_write, 700, false},     {do_flood, 25, false}, {do_read, 500, false},
    {do_half_close, 30, false}, {do_close, 15, false}, {do_abort, 25, false},
    {do_catch_up, 80, true},    {do_pause, 200, true}, {do_connect, 400, true},
    {do_finish, 30, true},      {do_reload, 6, true},  {do_upgrade, 3, true},
    {do_kill, 3, true},         {do_freeze, 10, true}, {do_burst, 25, false},
};

static const struct action *draw_action(uint64_t *random) {
    unsigned total = 0;
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        total += actions[i].weight;
    const struct action *action = actions;
    for (unsigned left = random_next(random) % total; left >= action->weight; action++)
        left -= action->weight;
    return action;
}

static void take_step(struct model *model, bool may_wait) {
    const struct action *action = draw_action(&model->random);
    struct step step = {.model = model, .dice = random_next(&model->random)};
    step.pair = model->connections[random_next(&model->random) % MODEL_CONNECTIONS];
    step.end = &step.pair[random_next(&model->random) % 2];
    const size_t largest = (size_t)1 << random_next(&model->random) % 21;
    step.size = 1 + random_next(&model->random) % largest;
    if (may_wait || !action->waits)
        action->perform(&step);
}

struct model *model_start(uint64_t seed, struct model_options options) {
    const struct rig *rig = options.rig;
    /* Any burst may then move connections. */
    culvertd_set_tuning("rebalance_interval: 0.1ms, " SMALL_TABLE);
    if (options.offload)
        skip_unless_offload_is_possible();
    struct model *model = allocate(sizeof *model);
    *model = (struct model){
        .options = options,
        .server = rig ? rig_listen(rig) : server_listen(LOOPBACK),
        .steady_address = rig ? rig_address(rig->clients.proxy_ip, 2000) : reserve_address(),
        .hasty_address = rig ? rig_address(rig->clients.proxy_ip, 2001) : reserve_address(),
        .random = seed,
        .bosses = FIRST_BOSSES,
        .workers = FIRST_WORKERS,
        .request = -1,
    };
    if (options.has_tls_clients || options.has_tls_server)
        model->certificate = certificate_issue("model", .names = "DNS:model.test");
    const char *config = make_config(model, 0, false);
    model->daemon = rig ? rig_start_daemon(rig, &(struct culvertd_options){0}, "%s", config)
                        : culvertd_start("%s", config);
    if (options.offload)
        offload_await_available(model->daemon);
    return model;
}

void model_run(struct model *model, unsigned steps) {
    while (steps-- > 0)
        take_step(model, true);
    await_request(model);
}

void model_settle(struct model *model) {
    if (model->bosses != FIRST_BOSSES || model->workers != FIRST_WORKERS) {
        model->bosses = FIRST_BOSSES;
        model->workers = FIRST_WORKERS;
        begin_request(model, "upgrade", 0);
        await_request(model);
    }
    for (size_t i = 0; i < MODEL_CONNECTIONS; i++)
        finish_in_order(model->connections[i]);
}
