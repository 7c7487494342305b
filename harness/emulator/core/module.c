// Loads a code object by running the decoder on it.
#include <elf.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../checks/checks.h"

extern Operation __start_operations[], __stop_operations[];

const char *emulator_operation(uint32_t index) {
  bool exists = index < (size_t)(__stop_operations - __start_operations);
  return exists ? __start_operations[index].description : NULL;
}

Handler *handler_of(const char *name) {
  const Operation *entry = __start_operations;
  while (strncmp(entry->description, name, strlen(name))) entry++;
  return entry->run;
}

// HIP's API passes no length, so compute it from the ELF section table.
static size_t size_of_elf(const char *elf) {
  Elf64_Ehdr header;
  memcpy(&header, elf, sizeof header);
  size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  for (size_t i = 0; i < header.e_shnum; i++) {
    Elf64_Shdr section;
    memcpy(&section, elf + header.e_shoff + i * sizeof section, sizeof section);
    size_t end = section.sh_offset + section.sh_size;
    if (section.sh_type != SHT_NOBITS && end > size) size = end;
  }
  return size;
}

static bool run_filter(const char *program, int input, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  char *arguments[] = {"sh", (char *)program, NULL};
  pid_t child;
  int status = 1;
  if (posix_spawn(&child, "/bin/sh", &actions, NULL, arguments, environ) == 0)
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  posix_spawn_file_actions_destroy(&actions);
  return status == 0;
}

static size_t size_of_program(const Header *h) {
  return sizeof *h + h->kernels * sizeof(Kernel) + h->instructions * sizeof(Instruction) +
         h->settings * sizeof(Setting) + h->constants * sizeof(U32) + h->image_bytes +
         h->text_bytes;
}

static Header *decoded(const void *elf, const char *decoder) {
  int input = memfd_create("code object", MFD_CLOEXEC);
  int output = memfd_create("program", MFD_CLOEXEC);
  ssize_t size = size_of_elf(elf);
  Header *program = NULL;
  if (pwrite(input, elf, size, 0) == size && run_filter(decoder, input, output)) {
    size = lseek(output, 0, SEEK_END);
    program = size >= (ssize_t)sizeof(Header) ? malloc(size) : NULL;
    if (program && (pread(output, program, size, 0) != size ||
                    size_of_program(program) != (size_t)size)) {
      free(program);
      program = NULL;
    }
  }
  close(input);
  close(output);
  return program;
}

Module *emulator_load(const void *code_object, const char *decoder) {
  if (memcmp(code_object, ELFMAG, SELFMAG)) return NULL;
  Header *header = decoded(code_object, decoder);
  Module *m = header ? malloc(sizeof *m) : NULL;
  uint8_t *image = m ? emulator_allocate(header->image_bytes) : NULL;
  if (!image) {
    free(m);
    free(header);
    return NULL;
  }
  m->header = header;
  m->kernels = (Kernel *)(header + 1);
  m->instructions = (Instruction *)(m->kernels + header->kernels);
  m->settings = (Setting *)(m->instructions + header->instructions);
  m->constants = (U32 *)(m->settings + header->settings);
  m->image = memcpy(image, m->constants + header->constants, header->image_bytes);
  m->text = (char *)(m->constants + header->constants) + header->image_bytes;
  for (U32 i = 0; i < header->kernels; i++) m->kernels[i].module = m;
  for (Instruction *in = m->instructions; in < m->instructions + header->instructions; in++) {
    in->run = __start_operations[in->operation].run;
    if (!options.is_weighted) in->weight = in->weight > 0;
  }
  take_shortcuts(m, mark_unproven_uses(m));
  return m;
}

void emulator_unload(Module *module) {
  emulator_free(module->image);
  free(module->header);
  free(module);
}

const char *emulator_chip(const Module *module) { return module->text + module->header->chip; }
uint32_t emulator_lds_bytes(const Kernel *kernel) { return kernel->lds_bytes; }
uint32_t emulator_max_lds_bytes(const char *chip) {
  return strcmp(chip, "gfx950") ? 64 << 10 : MAX_LDS_BYTES;
}

const Kernel *emulator_kernel(const Module *module, const char *name) {
  for (U32 i = 0; i < module->header->kernels; i++)
    if (!strcmp(module->text + module->kernels[i].name, name)) return &module->kernels[i];
  return NULL;
}
