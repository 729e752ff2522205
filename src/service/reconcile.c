#include "service/reconcile.h"

#include "connection/pipeline.h"
#include "service/service.h"

static void reconcile_one(struct connection_visit *visit, struct connection *connection) {
    (void)visit;
    pipeline_reconcile(connection);
}

static void on_done(struct connection_visit *visit) {
    struct service *service = container_of(visit, struct service, reconcile.visit);
    if (rerun_finish(&service->reconcile.rerun))
        service_for_each_connection(service, visit);
}

void reconcile_start(struct service *service) {
    if (!rerun_request(&service->reconcile.rerun))
        return;
    service->reconcile.visit = (struct connection_visit){.each = reconcile_one, .done = on_done};
    service_for_each_connection(service, &service->reconcile.visit);
}
