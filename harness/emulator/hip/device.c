// The device, its context, streams and events.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hip.h"

pthread_mutex_t emulator_lock = PTHREAD_MUTEX_INITIALIZER;

void give_up(const char *report) {
  fprintf(stderr, "\nemulator: %s\n", report);
  _exit(1);
}

const char *emulated_chip(void) {
  const char *chip = getenv("NUMERICS_EMULATOR_CHIP");
  if (!chip) lack("a device, since NUMERICS_EMULATOR_CHIP is not set");
  return chip;
}

HIP hipGetDeviceCount(int *count) { return *count = 1, SUCCESS; }
HIP hipDeviceGet(int *device, int number) { return *device = 0, number ? INVALID_DEVICE : SUCCESS; }
HIP hipDeviceGetUuid(char uuid[16]) { return memcpy(uuid, "numerics emulate", 16), SUCCESS; }
HIP hipDeviceCanAccessPeer(int *can) { return *can = 0, SUCCESS; }

HIP hipDeviceGetName(char *name, int room) {
  snprintf(name, room, "emulated %s", emulated_chip());
  return SUCCESS;
}

HIP hipGetDeviceProperties(char *properties) {
  enum { SIZE = 792, NAME_ROOM = 256, ARCHITECTURE_AT = 396 };  // of hipDeviceProp_tR0000
  memset(properties, 0, SIZE);
  snprintf(properties + ARCHITECTURE_AT, NAME_ROOM, "%s", emulated_chip());
  return hipDeviceGetName(properties, NAME_ROOM);
}

HIP hipDeviceGetAttribute(int *value, int attribute) {
  enum {
    CONCURRENT_MANAGED_ACCESS = 9, MAX_BLOCK_X = 26, MAX_BLOCK_Y, MAX_BLOCK_Z, MAX_THREADS = 56,
    COMPUTE_UNITS = 63, MAX_LDS_BYTES = 74, WAVE_SIZE = 87, MEMORY_POOLS = 88,
  };
  switch (attribute) {
    case MAX_BLOCK_X: case MAX_BLOCK_Y: case MAX_BLOCK_Z: case MAX_THREADS: *value = 1024; break;
    case CONCURRENT_MANAGED_ACCESS: case COMPUTE_UNITS: case MEMORY_POOLS: *value = 1; break;
    case MAX_LDS_BYTES: *value = emulator_max_lds_bytes(emulated_chip()); break;
    case WAVE_SIZE: *value = strncmp(emulated_chip(), "gfx9", 4) ? 32 : 64; break;
    default: lack("an attribute of the device");
  }
  return SUCCESS;
}

EXPORTED const char *hipGetErrorName(Status status) {
  switch (status) {
    case SUCCESS: return "hipSuccess";
    case OUT_OF_MEMORY: return "hipErrorOutOfMemory";
    case INVALID_DEVICE: return "hipErrorInvalidDevice";
    case NO_BINARY_FOR_GPU: return "hipErrorNoBinaryForGpu";
    case NOT_FOUND: return "hipErrorNotFound";
    default: return "hipErrorInvalidValue";
  }
}

EXPORTED const char *hipGetErrorString(Status status) { return hipGetErrorName(status); }

// Contexts, streams, events and pools have no state, so one handle serves for all.
static char handle;
#define GIVES_HANDLE(name) HIP name(void **out) { return *out = &handle, SUCCESS; }
GIVES_HANDLE(hipDevicePrimaryCtxRetain) GIVES_HANDLE(hipCtxGetCurrent)
GIVES_HANDLE(hipStreamCreateWithFlags) GIVES_HANDLE(hipMemPoolCreate)
GIVES_HANDLE(hipEventCreate) GIVES_HANDLE(hipEventCreateWithFlags)

HIP hipEventElapsedTime(float *milliseconds) { return *milliseconds = 0, SUCCESS; }

HIP hipLaunchHostFunc(IGNORED void *stream, void (*function)(void *), void *data) {
  function(data);
  return SUCCESS;
}

NOTHING_TO_DO(hipInit) NOTHING_TO_DO(hipSetDevice) NOTHING_TO_DO(hipGetLastError)
NOTHING_TO_DO(hipDevicePrimaryCtxRelease) NOTHING_TO_DO(hipCtxSetCurrent)
NOTHING_TO_DO(hipCtxPushCurrent) NOTHING_TO_DO(hipCtxPopCurrent)
NOTHING_TO_DO(hipStreamDestroy) NOTHING_TO_DO(hipStreamSynchronize)
NOTHING_TO_DO(hipEventDestroy) NOTHING_TO_DO(hipEventQuery) NOTHING_TO_DO(hipEventRecord)
NOTHING_TO_DO(hipEventSynchronize) NOTHING_TO_DO(hipStreamWaitEvent)

// IREE looks these up, but calls them only for graphs or for several devices.
NOT_OFFERED(hipDeviceEnablePeerAccess) NOT_OFFERED(hipDrvGraphAddMemcpyNode)
NOT_OFFERED(hipGraphAddEmptyNode) NOT_OFFERED(hipGraphAddEventRecordNode)
NOT_OFFERED(hipGraphAddKernelNode) NOT_OFFERED(hipGraphAddMemcpyNode1D)
NOT_OFFERED(hipGraphAddMemsetNode) NOT_OFFERED(hipGraphCreate) NOT_OFFERED(hipGraphDestroy)
NOT_OFFERED(hipGraphExecDestroy) NOT_OFFERED(hipGraphInstantiate) NOT_OFFERED(hipGraphLaunch)
