// What the emulator says: why a dispatch stopped, and what its checks found.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "dispatch.h"

enum { MAX_FINDINGS = 256, FINDING_BYTES = 1024 };

void stop_dispatch(Dispatch *d, const char *kind, const char *what) {
  snprintf(d->report, REPORT_BYTES, "%s\n%s, in %s", kind, what, name_of(d->kernel));
}

void stop(const char *kind, const Wave *w, const Instruction *in, const char *what) {
  Dispatch *d = w->group->dispatch;
  pthread_mutex_lock(&d->lock);
  // The lowest number wins, so the report does not depend on which thread came first.
  if (w->group->number < d->failed_group) {
    d->failed_group = w->group->number;
    snprintf(d->report, REPORT_BYTES, "%s at %#x: %s\n%s, in %s", kind, in->address,
             w->kernel->module->text + in->text, what, name_of(w->kernel));
  }
  pthread_mutex_unlock(&d->lock);
  longjmp(w->group->stopped, 1);
}

void unsupported(const Wave *w, const Instruction *in, const char *what) {
  stop("unsupported", w, in, what);
}

void fault(const Wave *w, const Instruction *in, const char *format, ...) {
  char what[256];
  va_list values;
  va_start(values, format);
  vsnprintf(what, sizeof what, format, values);
  va_end(values);
  stop("fault", w, in, what);
}

const char *place_of(const Wave *w, const Region *region, U64 offset) {
  static _Thread_local char text[80];
  if (region == w->lds) snprintf(text, sizeof text, "byte %" PRIu64 " of LDS", offset);
  else
    snprintf(text, sizeof text, "byte %" PRIu64 " of a buffer of %" PRIu64, offset, region->size);
  return text;
}

static pthread_mutex_t findings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  const char *kind;
  const Instruction *second;
} listed[MAX_FINDINGS];
static size_t listed_count;
static char findings[MAX_FINDINGS * FINDING_BYTES];

const char *emulator_findings(void) { return findings; }
void forget_findings(void) { listed_count = findings[0] = 0; }

void list_finding(const char *kind, const Kernel *k, const char *place, const Instruction *first,
                  const Instruction *second) {
  pthread_mutex_lock(&findings_lock);
  size_t i = 0;
  while (i < listed_count && (listed[i].second != second || strcmp(listed[i].kind, kind))) i++;
  if (i == listed_count && i < MAX_FINDINGS) {
    listed[listed_count].kind = kind, listed[listed_count++].second = second;
    char *end = findings + strlen(findings);
    const char *text = k->module->text;
    if (!second) snprintf(end, FINDING_BYTES, "%s\t%.600s\n", kind, name_of(k));
    else
      snprintf(end, FINDING_BYTES, "%s\t%.600s\t%s\t%#x\t%.120s\t%#x\t%.120s\n", kind, name_of(k),
               place, first->address, text + first->text, second->address, text + second->text);
  }
  pthread_mutex_unlock(&findings_lock);
}
