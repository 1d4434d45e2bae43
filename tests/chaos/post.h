// Datagrams to the harness's journal and to the crowd, which both listen in the working directory.
#define _GNU_SOURCE
#include <grp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static int post_office;

static void need(int holds, const char *what) {
    if (holds) return;
    perror(what);
    _exit(99);
}

static inline long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static struct sockaddr_un address(const char *path) {
    struct sockaddr_un at = {.sun_family = AF_UNIX};
    strncpy(at.sun_path, path, sizeof at.sun_path - 1);
    return at;
}

// `fd` goes with the text, unless it is -1.
__attribute__((format(printf, 3, 4))) static void post(const char *to, int fd, const char *format, ...) {
    char text[128];
    va_list values;
    va_start(values, format);
    struct iovec part = {text, vsnprintf(text, sizeof text, format, values)};
    va_end(values);
    struct sockaddr_un at = address(to);
    struct { struct cmsghdr head; int fd; } rights = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}, fd};
    struct msghdr message = {&at, sizeof at, &part, 1, fd < 0 ? NULL : &rights, fd < 0 ? 0 : sizeof rights};
    need(sendmsg(post_office, &message, 0) > 0, to);
}

static void block_all(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
}

static void become_user(void) {
    int id = atoi(getenv("CHAOS_USER"));
    need(setgroups(0, NULL) == 0 && setgid(id) == 0 && setuid(id) == 0, "setuid");
}
