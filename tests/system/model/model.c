#include "system/model/model.h"

#include "support/harness.h"

#define FIRST_BOSSES 1
#define FIRST_WORKERS 2
#define STEPS_WHILE_FROZEN 30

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

static void do_connect(const struct step *step) {
    if (step->pair[0].open || step->pair[1].open)
        return;
    const struct model *model = step->model;
    const bool hasty = step->dice % 4 == 0;
    const char *address = hasty ? model->hasty_address : model->steady_address;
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

static void await_request(struct model *model) {
    if (model->request < 0)
        return;
    cleanup_json json_t *reply = control_receive(fd_take(&model->request));
    if (json_object_get(reply, "error"))
        cr_assert_fail("a request failed: %s", json_text_at(reply, "error"));
}

/* The dice choose which timeout cuts the hasty listener's connections, and how soon. */
static char *make_config(const struct model *model, uint64_t dice) {
    static const char *const timeouts[] = {"idle", "read_idle", "write_idle", "half_closed"};
    return format("threads: {boss: %u, workers: %u}\n"
                  "defaults: {to: '%s', timeouts: {connect: 1m}}\n"
                  "listeners:\n"
                  "  steady: {listen: '%s'}\n"
                  "  hasty: {listen: '%s', timeouts: {%s: %ums}}\n",
                  model->bosses, model->workers, model->server.address, model->steady_address,
                  model->hasty_address, timeouts[dice % ARRAY_SIZE(timeouts)],
                  20 + (unsigned)(dice >> 8) % 80);
}

/* The steps go on while the daemon is at it. */
static void begin_request(struct model *model, const char *request, uint64_t dice) {
    cleanup_free char *config = make_config(model, dice);
    await_request(model);
    culvertd_rewrite(model->daemon, "%s", config);
    model->request = control_send(model->daemon, request);
}

static void do_reload(const struct step *step) {
    begin_request(step->model, "reload", step->dice);
}

static void do_upgrade(const struct step *step) {
    struct model *model = step->model;
    if (!model->upgrades)
        return;
    model->bosses = (step->dice >> 16) % 3;
    model->workers = 1 + (step->dice >> 24) % 3;
    begin_request(model, "upgrade", step->dice);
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
    {do_kill, 3, true},         {do_freeze, 10, true},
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

struct model *model_start(uint64_t seed, bool upgrades) {
    struct model *model = allocate(sizeof *model);
    *model = (struct model){
        .server = server_listen(LOOPBACK),
        .steady_address = reserve_address(),
        .hasty_address = reserve_address(),
        .upgrades = upgrades,
        .random = seed,
        .bosses = FIRST_BOSSES,
        .workers = FIRST_WORKERS,
        .request = -1,
    };
    model->daemon = culvertd_start("%s", make_config(model, 0));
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
