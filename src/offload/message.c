#include "offload/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_DESCRIPTORS_MAX * sizeof(int))];
};

int message_send(int fd, const void *data, size_t size, const int *descriptors, size_t count) {
    union control control = {.space = {0}};
    control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof(int)),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS};
    if (count > 0)
        memcpy(CMSG_DATA(&control.header), descriptors, count * sizeof(int));
    const struct msghdr message = {.msg_iov = &(struct iovec){(void *)(uintptr_t)data, size},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0};
    return sendmsg(fd, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int message_receive(int fd, void *data, size_t size, int *descriptors, size_t room) {
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(room * sizeof(int))};
    const ssize_t length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (length <= 0)
        return length == 0 ? -EPIPE : -errno;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    const size_t count = header && header->cmsg_type == SCM_RIGHTS
                             ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int)
                             : 0;
    if (count > 0)
        memcpy(descriptors, CMSG_DATA(header), count * sizeof(int));
    if ((size_t)length == size && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return (int)count;
    for (size_t i = 0; i < count; i++)
        fd_close(&descriptors[i]);
    return -EPROTO;
}

uint64_t network_namespace(void) {
    cleanup_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    uint64_t cookie = 0;
    getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}
