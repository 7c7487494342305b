// One launch of a kernel, and the workgroup that a thread is running of it.
#pragma once

#include <pthread.h>
#include <setjmp.h>

#include "wave.h"

enum { MAX_LDS_BYTES = 160 << 10, REPORT_BYTES = 1024 };

typedef struct Footprints Footprints;
typedef struct Trial Trial;

// One bit for each byte that a dispatch can reach.
typedef struct {
  U64 *read, *written;
} Marks;

typedef struct {
  const Kernel *kernel;
  const U32 *grid, *block;
  U64 groups, mapped_bits;
  U32 threads, wave_count, dynamic_lds_bytes;
  uint8_t *arguments, *packet;
  Trial *trial;  // NULL unless this kernel is being tried
  bool is_checked;

  pthread_mutex_t lock;
  Marks marks;  // of the workgroups that have ended
  U64 next_group, failed_group;
  char *report;  // of the first workgroup that failed
} Dispatch;

struct Workgroup {
  Dispatch *dispatch;
  Wave *waves;
  U32 *scalars;
  uint8_t *scratch;
  Region lds;
  const Region **last_region;  // for each instruction, since it seldom changes
  Footprints *footprints;      // NULL unless they are checked
  U64 number;
  U32 id[3];
  jmp_buf stopped;
};

// What a dispatch puts in an argument. Registers also depend on the wave.
U64 value_of(const Dispatch *d, const Wave *w, Setting setting);

// False if memory runs out. A workgroup is reused for every number that its thread takes.
bool create_workgroup(Workgroup *g, Dispatch *d);
void destroy_workgroup(Workgroup *g);
// Returns the instructions that it counted. Stops, by longjmp, when they pass `limit`.
U64 run_workgroup(Workgroup *g, U64 number, U64 limit);
// False if the dispatch stopped, and its report says why.
bool run_grid(Dispatch *d);

_Noreturn void stop(const char *kind, const Wave *w, const Instruction *in, const char *what);
void stop_dispatch(Dispatch *d, const char *kind, const char *what);

// Lists a finding, once for each kind and `second`. A suspicion has no place or instructions.
void list_finding(const char *kind, const Kernel *k, const char *place, const Instruction *first,
                  const Instruction *second);
void forget_findings(void);
// Names a byte of LDS or of a buffer, until this thread names another.
const char *place_of(const Wave *w, const Region *region, U64 offset);
