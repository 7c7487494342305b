// A decoded code object, exactly as program.py and operands.py write it.
#pragma once

#include "emulator.h"

typedef struct Wave Wave;
typedef struct Instruction Instruction;
typedef void Handler(Wave *w, const Instruction *in);

// The scalar file holds the registers, and after them the program's constants.
enum { VCC = 106, M0 = 124, SCC = 125, EXEC = 126, DISCARDED = 128, FIRST_CONSTANT = 130 };
// The vector file holds v0-v255, a0-a255, and a spare for dual instructions.
enum { FIRST_ACCUMULATOR = 256, VECTOR_REGISTERS = 513 };

// B types are raw bits that accept float constants and sign modifiers. MASK has one bit per lane.
enum {
  TYPE_U32, TYPE_I32, TYPE_B32, TYPE_F32, TYPE_U16, TYPE_I16, TYPE_B16, TYPE_F16,
  TYPE_U64, TYPE_I64, TYPE_F64, TYPE_MASK,
};
enum { DWORD, WORD_0, WORD_1, BYTE_0, BYTE_1, BYTE_2, BYTE_3 };
enum {
  VECTOR = 1, NEG = 2, ABS = 4, SEXT = 8, PERMUTED = 16, PRESERVE = 32, CLAMP = 64,
  PLAIN = 128,  // a whole 32-bit register or constant with no modifier
};

typedef struct {
  uint32_t index;
  uint8_t count;  // of registers; 0 for an operand that is off
  uint8_t type, select, flags;
} Operand;

enum {
  BOUND_CTRL = 1, FETCH_INACTIVE = 2, SIGNED_A = 4, SIGNED_B = 8,
  MUL_2 = 16, MUL_4 = 32, DIV_2 = 64, OUTPUT_SCALE = MUL_2 | MUL_4 | DIV_2,
  BRANCHES = 128, JUMPS = 256,  // to immediate[0] instructions further on, or to a computed address
  LEAVES = 512,                 // it never goes on to the next instruction
  WAITS = 1024,
};

// The queues that an access stays in until a wait, and which of its operands it loads.
enum {
  VECTOR_QUEUE = 1, LDS_QUEUE = 2, SCALAR_QUEUE = 4, ANY_QUEUE = 7,
  LOADS_DATA = 8, LOADS_RETURNED = 16,
  OVERTAKES = 32,  // it may write its registers before an earlier load of its queue has
};
// The decoder puts the operands of every access in this order.
enum { DATA, ADDRESS, BASE, SCALAR_OFFSET, RETURNED, SECOND_DATA };

struct Instruction {
  union {
    uint64_t operation;  // as serialised: its index in the operation table
    Handler *run;        // once loaded
  };
  uint32_t address, text;
  int32_t immediate[2];
  uint32_t lane_map;  // where its LaneMap lies in the scalar file, or 0
  uint32_t options;
  uint32_t weight;  // its cost to the emulator, where a vector instruction of 32 lanes has 1
  uint8_t queues;
  // These are set on loading.
  uint8_t checked;            // a bit for each operand that a load may still be writing
  uint8_t shortcut, stretch;  // see shortcuts.c
  Operand operand[8];
};

enum { NO_LANE = 255 };
typedef struct __attribute__((packed)) {
  uint64_t written;
  uint8_t source[64];
} LaneMap;

// What a dispatch puts in a kernel argument or a scalar register.
enum {
  GIVEN, ZERO, GROUP_COUNT, GROUP_SIZE, GRID_DIMENSIONS, DYNAMIC_LDS_BYTES, ABSENT_SERVICE,
  PACKET_ADDRESS, ARGUMENTS_ADDRESS, ARGUMENT_DWORD, GROUP_ID, SCRATCH_BYTES,
  GROUP_Y_AND_Z, WAVE_NUMBER,
};
typedef struct {
  uint32_t place, size, value, which;
} Setting;

enum { CDNA3, CDNA4, RDNA3, RDNA4 };

struct Kernel {
  union {
    uint64_t unset;
    const Module *module;
  };
  uint32_t name, refusal;  // offsets into `text`; the refusal is empty if the kernel can run
  uint32_t entry, lanes, mode, id_dimensions, vgprs, agprs;
  uint32_t lds_bytes, scratch_bytes, argument_bytes, max_threads;
  uint32_t first_setting, argument_settings, register_settings, family;
  uint32_t is_serial, padding;  // its atomics make the result depend on the order of workgroups
};

static inline bool is_rdna(const Kernel *k) { return k->family >= RDNA3; }

// The sections follow the header in this order.
typedef struct {
  uint32_t kernels, instructions, settings, constants, image_bytes, text_bytes;
  uint32_t chip, padding;
} Header;

struct Module {
  Header *header;
  Kernel *kernels;
  Instruction *instructions;
  Setting *settings;
  uint32_t *constants;
  uint8_t *image;
  char *text;
};

static inline const char *name_of(const Kernel *k) { return k->module->text + k->name; }

typedef struct {
  Handler *run;
  const char *description;
} Operation;

// The handler whose description starts like that.
Handler *handler_of(const char *name);
void take_shortcuts(Module *m, bool follows_waits);

// Defines a handler, and enters it in the one table that the linker gathers from all families.
// The form and the types tell the decoder which operands and modifiers it takes.
#define OPERATION(name, form_and_types)                                                  \
  static Handler name;                                                                   \
  __attribute__((section("operations"), used, aligned(8))) static Operation name##_entry \
      = {name, #name " " form_and_types};                                                \
  static void name(UNUSED Wave *w, UNUSED const Instruction *in)
#define UNUSED __attribute__((unused))
#define INLINED static inline __attribute__((always_inline))
