// Usage: slow-syncs MILLISECONDS COMMAND...
// Runs the command, and delays each fsync and fdatasync that it or any of its children makes.
// A seccomp filter catches the system calls, since a Go program would bypass LD_PRELOAD.
// No other call is affected, and concurrent syncs wait side by side. It needs Linux 5.5.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int listener;
static int delay_ms;

static int check(int result, const char *what) {
  if (result >= 0) return result;
  perror(what);
  exit(1);
}

static void *resume_later(void *argument) {
  struct seccomp_notif *call = argument;
  struct seccomp_notif_resp reply = {.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  usleep(1000 * delay_ms);
  // This fails only if a signal has interrupted the call.
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
  free(call);
  return NULL;
}

// Answers the filter's notifications until the command exits.
static void supervise(int command) {
  struct pollfd waits[] = {{.fd = command, .events = POLLIN}, {.fd = listener, .events = POLLIN}};
  while (poll(waits, 2, -1) > 0 && !waits[0].revents) {
    struct seccomp_notif *call = calloc(1, sizeof *call);
    pthread_t thread;
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, call) < 0) free(call);
    else if (pthread_create(&thread, NULL, resume_later, call) == 0) pthread_detach(thread);
    else resume_later(call);
  }
}

int main(int count, char **arguments) {
  if (count < 3) return fputs("Usage: slow-syncs MILLISECONDS COMMAND...\n", stderr), 2;
  delay_ms = atoi(arguments[1]);
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fdatasync, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
  };
  struct sock_fprog filter = {.len = sizeof steps / sizeof *steps, .filter = steps};
  int command = check(syscall(SYS_pidfd_open, getpid(), 0), "pidfd_open");
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  listener = check(
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter),
      "seccomp");

  // The supervisor is an orphan, so that it does not count as one of the command's processes.
  if (check(fork(), "fork") == 0) {
    if (check(fork(), "fork") == 0) supervise(command);
    return 0;
  }
  wait(NULL);
  check(execvp(arguments[2], arguments + 2), arguments[2]);
}
