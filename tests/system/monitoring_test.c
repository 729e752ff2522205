/* The alert rules and the dashboard that are shipped, against a real Prometheus. */
#include <math.h>

#include "support/certificates.h"
#include "support/harness.h"

#define MONITORING SOURCE_DIR "/packaging/monitoring"

SystemTest(monitoring, each_alert_fires_and_stays_quiet) {
    run_ok("promtool test rules '%s/alerts_test.yml'", MONITORING);
    const char *cases = file_read(MONITORING "/alerts_test.yml");
    for (const char *at = file_read(MONITORING "/alerts.yml"); (at = strstr(at, "alert: "));) {
        at += strlen("alert: ");
        expect_contains(cases, format("- alertname: %.*s\n", (int)strcspn(at, "\n"), at));
    }
}

static const char *prometheus_start(const char *target) {
    const char *address = reserve_address();
    const char *path =
        file_write(scratch_path("prometheus.yml"),
                   "global: {scrape_interval: 500ms, evaluation_interval: 500ms}\n"
                   "rule_files: ['%s/alerts.yml']\n"
                   "scrape_configs: [{job_name: culvert, static_configs: [{targets: ['%s']}]}]\n",
                   MONITORING, target);
    process_start("prometheus --config.file=%s --storage.tsdb.path=%s --web.listen-address=%s",
                  path, scratch_path("tsdb"), address);
    wait_until_listening(address);
    return address;
}

/* Whether the query gives a number. The dashboard's variables stand at "All". */
static bool has_data(const char *prometheus, const char *query) {
    const struct outcome reply =
        run("sed 's/$__rate_interval/5m/g; s/$\\(instance\\|listener\\|pool\\)/.*/g' %s |"
            "curl -q -sf --noproxy '*' --data-urlencode query@- http://%s/api/v1/query",
            file_write(scratch_path("query"), "%s", query), prometheus);
    cleanup_json json_t *json = json_loads(reply.output, 0, NULL);
    size_t index;
    json_t *sample, *samples = json_object_get(json_object_get(json, "data"), "result");
    json_array_foreach (samples, index, sample)
        if (isfinite(atof(json_text_at(sample, "value.1"))))
            return true;
    return false;
}

static void expect_data(const char *prometheus, const char *query) {
    eventually_or(has_data(prometheus, query), "no data for %s", query);
}

static void expect_data_for_dashboard(const char *prometheus) {
    cleanup_json json_t *dashboard =
        json_load_file(MONITORING "/dashboard.json", JSON_REJECT_DUPLICATES, NULL);
    cr_assert(json_at(dashboard, "panels.0.targets.0"));
    size_t i, j;
    json_t *panel, *target, *variable;
    json_array_foreach (json_at(dashboard, "panels"), i, panel)
        json_array_foreach (json_object_get(panel, "targets"), j, target)
            expect_data(prometheus, json_text_at(target, "expr"));
    json_array_foreach (json_at(dashboard, "templating.list"), i, variable) {
        if (strcmp(json_text_at(variable, "type"), "query") != 0)
            continue;
        char series[100], label[20];
        cr_assert_eq(
            sscanf(json_text_at(variable, "query"), "label_values(%99[^,], %19[^)]", series, label),
            2);
        /* `unless` drops a result that lacks the label. */
        expect_data(prometheus,
                    format("count by (%1$s) (%2$s) unless on (%1$s) vector(1)", label, series));
    }
}

static void expect_data_for_rules(const char *prometheus) {
    char *selectors = strdupa(
        run_ok("grep -oE '(culvert_[a-z_]+|\\bup)(\\{[^}]*\\})?' '%s/alerts.yml'", MONITORING));
    for (const char *selector; (selector = strsep(&selectors, "\n")) && *selector;)
        expect_data(prometheus, selector);
}

SystemTest(monitoring, prometheus_has_data_for_the_dashboard_and_the_rules) {
    const char *metrics = reserve_address();
    struct culvertd *daemon =
        culvertd_start("metrics: '%s'\n"
                       "listeners: {front: {listen: 0, to: web}, tls: {listen: 0, to: web, tls: "
                       "{certificate: '%s'}}}\n"
                       "pools: {web: {servers: ['%s', '%s'], check: true}}",
                       metrics, certificate_issue("a", .names = "DNS:a.test")->path,
                       echo_server_start(LOOPBACK, "")->address, reserve_address());
    const char *prometheus = prometheus_start(metrics);
    expect_data(prometheus, "ALERTS{alertname='CulvertServerDown'}");

    /* After the first scrape, so that the rates are above zero. */
    const int client = client_connect(culvertd_address(daemon, "front"));
    expect_echo(client, "request");
    close(client);
    expect_data_for_dashboard(prometheus);
    expect_data_for_rules(prometheus);
}
