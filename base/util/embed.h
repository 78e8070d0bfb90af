/* Builds a file into the program as a NUL-terminated string. The assembler reads the file, so the
 * build needs no generator. List the file in mk/embedded.mk, so that a change to it is rebuilt. */
#pragma once

#define EMBED(symbol, path)          \
    __asm__(".pushsection .rodata\n" \
            ".globl " #symbol "\n"   \
            ".hidden " #symbol "\n"  \
            "" #symbol ":\n"         \
            ".incbin \"" path "\"\n" \
            ".byte 0\n"              \
            ".popsection\n")
