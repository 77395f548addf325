/* Preloaded, it adds the seconds in the file $CLOCK_OFFSET_FILE to the wall clock alone.
   libfaketime 0.9.10 cannot leave the monotonic clock alone without breaking Python's sleep. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The offset that this thread last saw, and so the one in any deadline that it has computed. */
static __thread long offset;

int clock_gettime(clockid_t clock, struct timespec *result) {
    int status = syscall(SYS_clock_gettime, clock, result);
    if (clock == CLOCK_REALTIME) {
        char text[32] = "";
        int file = open(getenv("CLOCK_OFFSET_FILE"), O_RDONLY | O_CLOEXEC);
        if (read(file, text, sizeof text - 1) > 0) offset = atol(text);
        close(file);
        result->tv_sec += offset;
    }
    return status;
}

int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    int (*original)(sem_t *, const struct timespec *) = dlsym(RTLD_NEXT, "sem_timedwait");
    struct timespec unshifted = {deadline->tv_sec - offset, deadline->tv_nsec};
    return original(semaphore, &unshifted);
}
