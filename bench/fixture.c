/* The stopwatches and the workloads of the benchmark. They are in C because an interpreter's own cost of starting a
 * process is as large as the differences being measured.
 *
 * Stopwatches print one line a sample, which starts with its nanoseconds:
 *   race ROUNDS CMD... [';' CMD...]...   spawn to reap, each command once a round   NS INDEX
 *   end COUNT process|group CMD...       TERM until every descendant is gone        NS CODE
 *   drain CMD...                         spawn to end of file on a pipe, and reap   NS BYTES
 *   usage CMD...                         its own CPU time and peak memory           NS KIB
 * Workloads:
 *   tree COUNT [WORD]                    that many sleeping processes, each of which prints one byte first
 *   chain COUNT                          the same, with each the child of the one before
 *   write BYTES [FILE]                   lines of text; with FILE, then creates it and sleeps
 *   listen MILLISECONDS FILE             waits, listens on $PORT, and notes in FILE when it did
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_COMMANDS = 16, MAX_PROCESSES = 10000, SAMPLE_SECONDS = 30, LINE = 64, BLOCK = 64 * 1024 };

static char block[BLOCK];

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long number(const char *text, long long most) {
    char *rest;
    long long value = strtoll(text, &rest, 10);
    if (*rest || value < 1 || value > most) errx(2, "%s is not a number from 1 to %lld", text, most);
    return value;
}

static void write_all(const char *data, size_t size) {
    while (size > 0) {
        ssize_t written = write(STDOUT_FILENO, data, size);
        if (written < 0) err(1, "write");
        data += written;
        size -= written;
    }
}

static _Noreturn void sleep_for_ever(void) {
    for (;;) pause();
}

/* Stopwatches */

static void overdue(int signal) {
    static const char message[] = "a sample did not finish in time: something hangs, or was left running\n";
    (void)signal;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(1);
}

/* As a subreaper the stopwatch inherits whatever a command leaves behind, so ECHILD proves that nothing is left. */
static void become_stopwatch(void) {
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) err(1, "subreaper");
    signal(SIGALRM, overdue);
}

/* Each command gets a process group, as from a shell, because some wrappers signal the group that they are in. */
static pid_t spawn(char **argv, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    errno = posix_spawn(&pid, argv[0], &actions, &attributes, argv, environ);
    if (errno) err(1, "%s", argv[0]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return pid;
}

/* The exit code as a shell gives it. */
static int reap(pid_t pid) {
    int status;
    if (waitpid(pid, &status, 0) < 0) err(1, "waitpid");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void reap_success(pid_t pid, const char *name) {
    int code = reap(pid);
    if (code != 0) errx(1, "%s exited with %d", name, code);
}

static void reap_the_rest(void) {
    while (wait(NULL) > 0) {}
    if (errno != ECHILD) err(1, "wait");
}

static void race(long long rounds, char **words) {
    char **commands[MAX_COMMANDS] = {words};
    int order[MAX_COMMANDS] = {0}, count = 1;
    for (char **word = words; *word; word++) {
        if (strcmp(*word, ";") != 0) continue;
        if (count == MAX_COMMANDS || !word[1]) errx(2, "bad list of commands");
        *word = NULL;
        order[count] = count;
        commands[count++] = word + 1;
    }
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null < 0) err(1, "/dev/null");
    become_stopwatch();
    while (rounds-- > 0) {
        /* Shuffled, so that no command always runs in the wake of the same other one. */
        for (int last = count - 1; last > 0; last--) {
            int other = rand() % (last + 1), moved = order[other];
            order[other] = order[last];
            order[last] = moved;
        }
        for (int turn = 0; turn < count; turn++) {
            char **argv = commands[order[turn]];
            alarm(SAMPLE_SECONDS);
            long long start = now();
            reap_success(spawn(argv, null), argv[0]);
            long long elapsed = now() - start;
            reap_the_rest();
            printf("%lld %d\n", elapsed, order[turn]);
        }
    }
}

/* What the command leaves running is not counted. */
static void usage(char **argv) {
    struct rusage used;
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null < 0) err(1, "/dev/null");
    reap_success(spawn(argv, null), argv[0]);
    getrusage(RUSAGE_CHILDREN, &used);
    long long seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec, micros = used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    printf("%lld %ld\n", seconds * 1000000000 + micros * 1000, used.ru_maxrss);
}

static void end(long long count, int whole_group, char **argv) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) err(1, "pipe");
    become_stopwatch();
    alarm(SAMPLE_SECONDS);
    pid_t pid = spawn(argv, ends[1]);
    close(ends[1]);
    for (long long seen = 0; seen < count;) {
        ssize_t size = read(ends[0], block, BLOCK);
        if (size <= 0) errx(1, "%s started %lld processes of %lld", argv[0], seen, count);
        seen += size;
    }
    usleep(10 * 1000); /* The wrapper may still be setting up, and that is not the cost of ending. */
    long long start = now();
    if ((whole_group ? killpg(pid, SIGTERM) : kill(pid, SIGTERM)) < 0) err(1, "kill");
    int code = reap(pid);
    reap_the_rest();
    printf("%lld %d\n", now() - start, code);
}

static void drain(char **argv) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) err(1, "pipe");
    become_stopwatch();
    alarm(SAMPLE_SECONDS);
    long long start = now(), total = 0;
    pid_t pid = spawn(argv, ends[1]);
    close(ends[1]);
    for (ssize_t size; (size = read(ends[0], block, BLOCK)) != 0; total += size)
        if (size < 0) err(1, "read");
    reap_success(pid, argv[0]);
    long long elapsed = now() - start;
    reap_the_rest();
    printf("%lld %lld\n", elapsed, total);
}

/* Workloads */

static void tree(long long count) {
    for (long long born = 1; born < count; born++) {
        pid_t pid = fork();
        if (pid < 0) err(1, "fork");
        if (pid == 0) break;
    }
    write_all("\n", 1);
    sleep_for_ever();
}

/* Without an exec, each fork and exit would cost more than the one before it. */
static void chain(long long count) {
    char rest[24];
    snprintf(rest, sizeof rest, "%lld", count - 1);
    pid_t pid = count > 1 ? fork() : 1;
    if (pid == 0) execl("/proc/self/exe", "fixture", "chain", rest, NULL);
    if (pid <= 0) err(1, "the next link");
    write_all("\n", 1);
    sleep_for_ever();
}

/* The last line differs from the others, so that a log or a screen can show that it has seen everything. */
static void write_lines(long long size, const char *done) {
    if (size % BLOCK != 0) errx(2, "the size must be a multiple of %d", BLOCK);
    for (int at = 0; at < BLOCK; at++) block[at] = at % LINE == LINE - 1 ? '\n' : 'a' + at % 26;
    for (; size > BLOCK; size -= BLOCK) write_all(block, BLOCK);
    memcpy(block + BLOCK - LINE, "THE-END", strlen("THE-END"));
    write_all(block, BLOCK);
    if (!done) return;
    if (creat(done, 0600) < 0) err(1, "%s", done);
    sleep_for_ever();
}

static void listen_late(long long milliseconds, const char *path) {
    const char *port = getenv("PORT");
    if (!port) errx(2, "PORT is not set");
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(number(port, 65535)),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    int server = socket(AF_INET, SOCK_STREAM, 0), on = 1, note = creat(path, 0600);
    if (server < 0 || note < 0) err(1, "setting up");
    setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    usleep(milliseconds * 1000);
    if (bind(server, (struct sockaddr *)&address, sizeof address) < 0) err(1, "bind");
    long long when = now();
    if (listen(server, 16) < 0) err(1, "listen");
    dprintf(note, "%lld\n", when);
    for (int client; (client = accept(server, NULL, NULL)) >= 0;) close(client);
    err(1, "accept");
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[1] : "";
    if (!strcmp(mode, "race") && argc > 3) race(number(argv[2], 100000), argv + 3);
    else if (!strcmp(mode, "end") && argc > 4) end(number(argv[2], MAX_PROCESSES), !strcmp(argv[3], "group"), argv + 4);
    else if (!strcmp(mode, "drain")) drain(argv + 2);
    else if (!strcmp(mode, "usage")) usage(argv + 2);
    else if (!strcmp(mode, "tree")) tree(number(argv[2], MAX_PROCESSES));
    else if (!strcmp(mode, "chain")) chain(number(argv[2], MAX_PROCESSES));
    else if (!strcmp(mode, "write")) write_lines(number(argv[2], 1LL << 34), argv[3]);
    else if (!strcmp(mode, "listen") && argc > 3) listen_late(number(argv[2], 60000), argv[3]);
    else errx(2, "bad usage: see the top of fixture.c");
    return 0;
}
