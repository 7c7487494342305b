// Branches, barriers and the MODE register.
#include "../checks/checks.h"
#include "../core/numbers.h"

// Emitted for any instruction that the decoder does not support. It stops a wave that reaches it.
OPERATION(refuse, "internal") { unsupported(w, in, w->kernel->module->text + in->immediate[0]); }

// Scheduling hints, and waits for what the checks do not follow. The decoder drops them.
#define HINT(name) OPERATION(name, "hint") {}
HINT(s_nop) HINT(v_nop) HINT(s_sleep) HINT(s_setprio) HINT(s_clause) HINT(s_delay_alu)
HINT(s_waitcnt_vscnt) HINT(s_waitcnt_depctr) HINT(s_set_inst_prefetch_distance)
HINT(s_wait_alu) HINT(s_wait_storecnt) HINT(s_wait_samplecnt) HINT(s_wait_bvhcnt)
HINT(s_wait_expcnt) HINT(buffer_gl0_inv) HINT(buffer_gl1_inv) HINT(buffer_inv) HINT(buffer_wbl2)
HINT(global_wb)
OPERATION(global_inv, "cache") {}  // it takes a place in the vector queue
OPERATION(s_sendmsg, "message") {}  // only the one that frees a finished wave's registers

// Every access takes effect at once, so only the checks care. The decoder turns each chip's waits
// into this one: how many accesses may stay open in the vector, the LDS and the scalar queue.
OPERATION(s_waitcnt, "wait") {
  for (U32 q = 0; q < 3; q++) finish_accesses(&w->waits, 1 << q, in->immediate[0] >> 8 * q & 255);
  if (w->group->dispatch->trial) tried_wait(w);
}

OPERATION(s_endpgm, "bare") { w->state = ENDED; }

// What a wave has waited for when it signals is what the others may rely on after their wait.
OPERATION(s_barrier_signal, "barrier") {
  memcpy(w->waits.done_at_barrier, w->waits.done, sizeof w->waits.done);
  w->has_signalled = true;
}

OPERATION(s_barrier_wait, "barrier") {
  if (!w->has_signalled) fault(w, in, "a wait at a barrier that the wave never signalled");
  w->has_signalled = false;
  w->state = AT_BARRIER;
}

OPERATION(s_barrier, "bare") { s_barrier_signal(w, in), s_barrier_wait(w, in); }
OPERATION(s_trap, "immediate") { fault(w, in, "a trap"); }

#define BRANCH(name, taken) \
  OPERATION(name, "branch") { if (taken) w->next = in + in->immediate[0]; }
BRANCH(s_branch, true)
BRANCH(s_cbranch_scc0, !w->s[SCC])
BRANCH(s_cbranch_scc1, w->s[SCC])
BRANCH(s_cbranch_vccz, !mask_at(w, VCC))
BRANCH(s_cbranch_vccnz, mask_at(w, VCC))
BRANCH(s_cbranch_execz, !active_lanes(w))
BRANCH(s_cbranch_execnz, active_lanes(w))

static U64 address_after(const Wave *w, const Instruction *in) {
  return (uintptr_t)w->kernel->module->image + in->address + 4;
}

static void jump(Wave *w, const Instruction *in, U64 target) {
  const Module *m = w->kernel->module;
  U64 address = target - (uintptr_t)m->image;
  U32 low = 0, high = m->header->instructions;
  while (low < high) {
    U32 middle = (low + high) / 2;
    if (m->instructions[middle].address < address) low = middle + 1;
    else high = middle;
  }
  if (low == m->header->instructions) fault(w, in, "a jump out of the code");
  w->next = m->instructions + low;
}

OPERATION(s_getpc_b64, "scalar U64") { write_scalar(w, in->operand[0], address_after(w, in)); }
OPERATION(s_setpc_b64, "jump U64") { jump(w, in, read_scalar(w, in->operand[0])); }
OPERATION(s_swappc_b64, "jump U64 U64") {
  jump(w, in, read_scalar(w, in->operand[1]));
  write_scalar(w, in->operand[0], address_after(w, in));
}

static void set_mode(Wave *w, const Instruction *in, U32 start, U32 width, U32 value) {
  U32 bits = low_bits(width) << start, mode = (w->mode & ~bits) | (value << start & bits);
  if ((mode ^ w->mode) & ~KEEPS_DENORMALS) unsupported(w, in, "this floating-point mode");
  enter_mode(w, mode);
}

OPERATION(s_round_mode, "immediate") { set_mode(w, in, 0, 4, in->immediate[0]); }
OPERATION(s_denorm_mode, "immediate") { set_mode(w, in, 4, 4, in->immediate[0]); }
OPERATION(s_setreg_b32, "mode") {
  set_mode(w, in, in->immediate[0], in->immediate[1], w->s[in->operand[0].index]);
}
