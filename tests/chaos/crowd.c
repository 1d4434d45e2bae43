// Puts freed pids back into use, and is the parent of the bystanders that take them.
//
//   "watch PID" with a pidfd   once it is reaped, a bystander takes PID, or else the next process that anybody forks does
//   "begin PERCENT"            a round begins, in which bystanders take that share
//   "end"                      the bystanders leave; "dispersed" follows whatever they had to say
#include "post.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { MOST_BYSTANDERS = 64 };

static int last_pid, curtain[2], percent, bystanders;

static void next_pid_is(int pid) {
    char text[16];
    need(pwrite(last_pid, text, snprintf(text, sizeof text, "%d", pid - 1), 0) > 0, "ns_last_pid");
}

static void stand_by(void) {
    close(curtain[1]);
    become_user();
    sigset_t all;
    sigfillset(&all);
    int signals = signalfd(-1, &all, SFD_NONBLOCK);
    poll(&(struct pollfd){curtain[0], POLLIN}, 1, -1);
    struct signalfd_siginfo got;
    while (read(signals, &got, sizeof got) > 0) post("journal", -1, "harmed %d %d", getpid(), got.ssi_signo);
    _exit(0);
}

static void reuse(int pid) {
    next_pid_is(pid);
    if (rand() % 100 >= percent || bystanders == MOST_BYSTANDERS) return;
    int child = fork();
    need(child >= 0, "fork");
    if (child == 0) stand_by();
    bystanders++;
    if (child == pid) post("journal", -1, "taken %d", pid);
}

// KILL and STOP are the two signals that a bystander cannot tell of itself.
static void disperse(void) {
    close(curtain[1]);
    for (int status, pid; (pid = waitpid(-1, &status, WUNTRACED)) > 0;) {
        if (status) post("journal", -1, "harmed %d %d", pid, WIFSTOPPED(status) ? SIGSTOP : WTERMSIG(status));
        if (WIFSTOPPED(status)) kill(pid, SIGCONT);
    }
    close(curtain[0]);
    percent = bystanders = 0;
    post("journal", -1, "dispersed");
}

int main(void) {
    block_all();
    prctl(PR_SET_NAME, "bystander");
    post_office = socket(AF_UNIX, SOCK_DGRAM, 0);
    last_pid = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    int watch = epoll_create1(0);
    epoll_ctl(watch, EPOLL_CTL_ADD, 0, &(struct epoll_event){EPOLLIN});
    for (struct epoll_event event;;) {
        if (epoll_wait(watch, &event, 1, -1) < 1) continue;
        if (event.data.u64) {
            int pidfd = event.data.u64 >> 32;
            epoll_ctl(watch, EPOLL_CTL_DEL, pidfd, NULL);
            close(pidfd);
            reuse((int)event.data.u64);
            continue;
        }
        char text[32] = "";
        struct { struct cmsghdr head; int fd; } rights = {};
        need(recvmsg(0, &(struct msghdr){NULL, 0, &(struct iovec){text, 31}, 1, &rights, sizeof rights}, 0) > 0, "crowd");
        unsigned pid;
        if (sscanf(text, "watch %u", &pid) == 1) {
            // With no event asked for, only the hang-up that follows reaping is reported.
            epoll_ctl(watch, EPOLL_CTL_ADD, rights.fd, &(struct epoll_event){0, {.u64 = (__uint64_t)rights.fd << 32 | pid}});
        } else if (sscanf(text, "begin %d", &percent) == 1) {
            need(pipe(curtain) == 0, "pipe");
            next_pid_is(2);
        } else {
            disperse();
        }
    }
}
