#include "support/programs.h"

#include "support/scratch.h"
#include "support/sockets.h"

static struct program reserve(void) {
    const char *address = reserve_address();
    return (struct program){.address = address, .port = address_port(address)};
}

static struct program once_listening(struct program program, struct process *process) {
    program.process = process;
    wait_until_listening(program.address);
    return program;
}

struct program haproxy_start(const char *rest) {
    const struct program haproxy = reserve();
    const char *path = file_write(scratch_path(format("haproxy-%d.cfg", haproxy.port)),
                                  "global\n maxconn 50\n nbthread 1\n"
                                  "listen front\n mode tcp\n"
                                  " timeout connect 60s\n timeout client 60s\n timeout server 60s\n"
                                  " bind %s %s\n",
                                  haproxy.address, rest);
    return once_listening(haproxy, process_start("haproxy -db -f %s", path));
}

struct program nginx_files_start(void) {
    const struct program nginx = reserve();
    file_write(scratch_path("nginx.conf"),
               "daemon off; master_process off; pid nginx.pid; events {}\n"
               "http {\n"
               "  access_log off; sendfile on;\n"
               "  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;\n"
               "  uwsgi_temp_path .; scgi_temp_path .;\n"
               "  server { listen %s; root .; }\n"
               "}\n",
               nginx.address);
    return once_listening(nginx,
                          process_start("nginx -p %s -c nginx.conf -e stderr", scratch_folder()));
}

struct program mosquitto_start(void) {
    const struct program broker = reserve();
    /* As another user, it would outlive the test. */
    const char *path =
        file_write(scratch_path("mosquitto.conf"),
                   "listener %d 127.0.0.1\nallow_anonymous true\nuser root\n", broker.port);
    return once_listening(broker, process_start("mosquitto -c %s", path));
}

struct program nginx_stream_start(const char *rest) {
    const struct program nginx = reserve();
    const char *path = file_write(scratch_path(format("nginx-%d.conf", nginx.port)),
                                  "load_module /usr/lib/nginx/modules/ngx_stream_module.so;\n"
                                  "daemon off; master_process off; pid %d.pid; events {}\n"
                                  "stream { server { listen %s %s } }\n",
                                  nginx.port, nginx.address, rest);
    return once_listening(nginx,
                          process_start("nginx -p %s -c %s -e stderr", scratch_folder(), path));
}

const char *certificate_make(const char *name, const char *alternative_names) {
    const char *path = scratch_path(format("%s.pem", name));
    run_ok("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
           "-subj /CN=%s -addext subjectAltName=%s -keyout - > %s",
           name, alternative_names, path);
    return path;
}

struct program tls_server_start(const char *certificate) {
    const struct program server = reserve();
    return once_listening(server, process_start("openssl s_server -quiet -www -accept %s -cert %s",
                                                server.address, certificate));
}
