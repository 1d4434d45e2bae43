// `puppet N` plays node N of the file `plan`, forks the nodes below it, and tells the journal what happens to each.
//
// A line of the plan is "PARENT TRAITS HOPS DELAY_US LIFE_US CODE", then a tab before each argument of a command, if the
// node is to become one. `Trait` in plan.py explains the letters. The first real-time signal makes a puppet exit.
#include "post.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { LEASE_FD = 8, EVENTS_FD = 9 };

static struct node {
    int parent, hops, delay, life, code;
    char traits[16], *command;
} nodes[256];
static int count, self, lease[2] = {-1, -1};
// A process is known by when it said hello, since its pid is soon somebody else's.
static long long born, generation;

static int has(int node, char trait) { return strchr(nodes[node].traits, trait) != NULL; }

static void read_plan(void) {
    static char text[65536];
    int file = open("plan", O_RDONLY);
    need(read(file, text, sizeof text - 1) > 0, "plan");
    close(file);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")); count++) {
        struct node *node = &nodes[count];
        sscanf(strsep(&line, "\t"), "%d %15s %d %d %d %d", &node->parent, node->traits, &node->hops, &node->delay,
               &node->life, &node->code);
        node->command = line;
    }
}

static void have_watched(int pid, int pidfd) {
    if (pidfd >= 0) post("crowd", pidfd, "watch %d", pid);
    close(pidfd);
}

static void unblock(int signal) {
    sigset_t set;
    sigemptyset(&set);
    if (signal) sigaddset(&set, signal);
    sigprocmask(signal ? SIG_UNBLOCK : SIG_SETMASK, &set, NULL);
}

// From here on, each of these system calls waits until the harness lets it go on.
static void set_trap(void) {
#define TRAP(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF)
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        TRAP(kill), TRAP(pidfd_open), TRAP(pidfd_send_signal), TRAP(rt_sigqueueinfo), TRAP(clone), TRAP(setsid),
        TRAP(write), TRAP(sendto), TRAP(flock), TRAP(renameat), TRAP(renameat2), TRAP(exit_group),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                           &(struct sock_fprog){sizeof filter / sizeof *filter, filter});
    need(listener >= 0, "seccomp");
    post("journal", listener, "trap");
}

static void become_command(int parent) {
    char *arguments[64] = {}, owner[32], tag[16];
    snprintf(owner, sizeof owner, "pid:%d", parent);
    snprintf(tag, sizeof tag, "%d", self);
    for (int at = 0; (arguments[at] = strsep(&nodes[self].command, "\t")); at++)
        if (!strcmp(arguments[at], "pid:CALLER")) arguments[at] = owner;
    setenv("CHAOS_FRONT", tag, 1);

    // tenure's answers go into the journal too, so that they have their place among everything else.
    int line = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un from = {AF_UNIX}, to = address("journal");
    int length = snprintf(from.sun_path + 1, 64, "%d %lld", self, born);
    need(bind(line, (void *)&from, 3 + length) == 0 && connect(line, (void *)&to, sizeof to) == 0, "journal");
    dup2(line, has(self, 'a') ? 1 : EVENTS_FD);
    if (has(self, 't')) set_trap();
    unblock(0);
    execv(arguments[0], arguments);
    need(0, arguments[0]);
}

static void play(int node, int parent);

// Returns the last one's pid.
static int fork_children(int cleanup) {
    int last = 0, me = getpid();
    for (int node = 0; node < count; node++) {
        if (nodes[node].parent != self || has(node, 'c') != cleanup) continue;
        if (has(node, 'l')) need(pipe(lease) == 0, "pipe");
        need((last = fork()) >= 0, "fork");
        if (last == 0) {
            if (has(node, 'l')) dup2(lease[0], LEASE_FD);
            close(lease[0]), close(lease[1]);
            lease[0] = lease[1] = -1;
            play(node, me);
        }
    }
    return last;
}

static void leave(void) {
    post("journal", -1, "exit %lld %lld", born, now());
    _exit(nodes[self].code);
}

static void play(int node, int parent) {
    self = node;
    block_all();
    if (nodes[self].delay) usleep(nodes[self].delay);
    for (int hop = 0; hop < nodes[self].hops; hop++) {
        if (fork() > 0) _exit(0);
        if (has(self, 's')) setsid();
    }
    if (has(self, 's')) setsid();
    if (has(self, 'n')) prctl(PR_SET_NAME, "spare-me");

    born = now();
    if (!generation) generation = born;
    int pidfd = syscall(SYS_pidfd_open, getpid(), 0);
    post("journal", pidfd, "hello %lld %d %d %d %lld", born, self, getpid(), getsid(0), generation);
    have_watched(getpid(), pidfd);
    if (generation == born && parent > 2) have_watched(parent, syscall(SYS_pidfd_open, parent, 0));
    fork_children(0);
    if (has(self, 'u')) dprintf(1, "up\n");
    if (nodes[self].command) become_command(parent);

    sigset_t heard;
    sigfillset(&heard);
    if (has(self, 'd')) sigdelset(&heard, SIGTERM), unblock(SIGTERM);
    int awaited = 0, was_asked = 0;
    for (long long until = now() + nodes[self].life * 1000LL;;) {
        long long left = until > now() ? until - now() : 0;
        siginfo_t got;
        int signal = sigtimedwait(&heard, &got, nodes[self].life ? &(struct timespec){0, left} : NULL);
        if (signal == SIGRTMIN || (signal < 0 && nodes[self].life && now() >= until)) leave();
        if (signal == SIGCHLD) {
            for (int pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
                if (pid == awaited) leave();
        } else if (signal > 0 && !(signal == SIGPIPE && got.si_pid == getpid())) { // its own `up`, after a crash
            post("journal", -1, "signal %lld %lld %d %d", born, now(), signal, got.si_pid);
        }
        if (signal == SIGTERM && !was_asked++) {
            int child = fork_children(1);
            if (has(self, 'w')) awaited = child;
            // A second TERM would merge with the first, or come too late, if this one were acted on at once.
            if (!has(self, 'i') && !awaited) nodes[self].life = 1, until = now() + 500000;
        }
    }
}

int main(int argc, char **argv) {
    block_all();
    need(argc == 2, "usage: puppet N");
    if (getuid() == 0) become_user();
    // Above the descriptors that are handed to tenure.
    int low = socket(AF_UNIX, SOCK_DGRAM, 0);
    post_office = fcntl(low, F_DUPFD_CLOEXEC, 20);
    close(low);
    read_plan();
    play(atoi(argv[1]), getppid());
}
