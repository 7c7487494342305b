// A stand-in for libamdhip64: the part of HIP that IREE's driver calls, on one emulated device.
// Every call is synchronous, so streams and events have nothing to wait for.
#pragma once

#include <pthread.h>

#include "../core/emulator.h"

typedef enum {
  SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101,
  NO_BINARY_FOR_GPU = 209, NOT_FOUND = 500,
} Status;

#define HIP EXPORTED Status
#define IGNORED __attribute__((unused))

// IREE calls from several threads.
extern pthread_mutex_t emulator_lock;
#define LOCKED(statement)                   \
  do {                                      \
    pthread_mutex_lock(&emulator_lock);     \
    statement;                              \
    pthread_mutex_unlock(&emulator_lock);   \
  } while (0)

const char *emulated_chip(void);

// Prints "emulator: REPORT" and ends the process, as a fault on a real GPU does.
_Noreturn void give_up(const char *report);
#define lack(what) give_up("unsupported\n" what)

// The caller's arguments are left unread, which the C calling conventions allow.
#define NOTHING_TO_DO(name) HIP name(void) { return SUCCESS; }
#define NOT_OFFERED(name) HIP name(void) { lack("the HIP function " #name); }
