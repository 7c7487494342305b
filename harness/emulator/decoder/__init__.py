"""Turns a code object and LLVM's disassembly of it into the program that the interpreter runs."""
