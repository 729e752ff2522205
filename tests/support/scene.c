#include "support/scene.h"

#include "support/harness.h"

struct scene scene_start(const char *more) {
    struct scene scene = {
        .a = echo_server_start(LOOPBACK, "a")->address,
        .b = echo_server_start(LOOPBACK, "b")->address,
    };
    scene.daemon = culvertd_start("threads: {workers: 2}\n"
                                  "listeners:\n"
                                  "  front: {listen: 0, to: pair}\n"
                                  "  echo: {listen: 0, mode: echo}\n"
                                  "pools: {pair: {servers: ['%s', '%s']}}\n%s\n",
                                  scene.a, scene.b, more);
    scene.front = culvertd_address(scene.daemon, "front");
    scene.echo = culvertd_address(scene.daemon, "echo");
    return scene;
}

char scene_connect(const struct scene *scene, int *fd) {
    char greeting;
    *fd = client_connect(scene->front);
    receive_bytes(*fd, &greeting, 1);
    return greeting;
}

void scene_hold_a(const struct scene *scene, int *fds, size_t count) {
    control_ok(scene->daemon, "drain %s", scene->b);
    for (size_t i = 0; i < count; i++)
        cr_assert_eq(scene_connect(scene, &fds[i]), 'a');
    control_ok(scene->daemon, "enable %s", scene->b);
}

int scene_echo_from(const struct scene *scene, const char *ip) {
    const int fd = client_connect_from(format("%s:0", ip), scene->echo);
    expect_echo(fd, "hello");
    return fd;
}
