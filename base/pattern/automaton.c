/* Thompson's construction. An instruction is two bytes: its operation in the top two bits, and its
 * argument in the rest. A text matches if a path passes the last instruction at the text's end. */
#include "base/pattern/automaton.h"

enum operation {
    ACCEPT_BYTE,
    ACCEPT_SET,
    FORK, /* go on both with the next instruction and with the argument */
    JUMP,
};

#define ARGUMENT_BITS 14
#define ARGUMENT_MASK ((1u << ARGUMENT_BITS) - 1)
_Static_assert(AUTOMATON_MAX_INSTRUCTIONS == 1 << ARGUMENT_BITS, "an argument holds any address");

struct instruction {
    enum operation operation;
    unsigned argument;
};

static size_t count_of(struct text program)
{
    return program.length / sizeof(uint16_t);
}

static struct instruction fetch(struct text program, size_t address)
{
    uint16_t code;
    memcpy(&code, program.bytes + address * sizeof code, sizeof code);
    return (struct instruction){code >> ARGUMENT_BITS, code & ARGUMENT_MASK};
}

static uint16_t encode(enum operation operation, size_t argument)
{
    return (uint16_t)((unsigned)operation << ARGUMENT_BITS | argument);
}

static void add(struct buffer *program, enum operation operation, size_t argument)
{
    uint16_t code = encode(operation, argument);
    /* The address after the last instruction must fit in an argument too. */
    program->failed |= count_of(buffer_text(program)) == AUTOMATON_MAX_INSTRUCTIONS - 1;
    buffer_append(program, &code, sizeof code);
}

void automaton_add_literal(struct buffer *program, struct text literal)
{
    for (size_t i = 0; i < literal.length; i++)
        add(program, ACCEPT_BYTE, (uint8_t)literal.bytes[i]);
}

void automaton_add_set(struct buffer *program, enum byte_set set)
{
    add(program, ACCEPT_SET, set);
}

size_t automaton_open(struct buffer *program)
{
    size_t group = count_of(buffer_text(program));
    add(program, FORK, 0);
    return group;
}

void automaton_close_optional(struct buffer *program, size_t group)
{
    uint16_t code = encode(FORK, count_of(buffer_text(program)));
    if (!program->failed)
        memcpy(program->bytes + group * sizeof code, &code, sizeof code);
}

void automaton_close_repeated(struct buffer *program, size_t group)
{
    add(program, JUMP, group);
    automaton_close_optional(program, group);
}

void automaton_add_run(struct buffer *program, enum byte_set set)
{
    size_t group = automaton_open(program);
    automaton_add_set(program, set);
    automaton_close_repeated(program, group);
}

void automaton_append_prefix(struct text program, struct buffer *out)
{
    for (size_t at = 0; at < count_of(program) && fetch(program, at).operation == ACCEPT_BYTE; at++)
        buffer_append(out, &(char){(char)fetch(program, at).argument}, 1);
}

void automaton_append_outline(struct text program, struct buffer *out)
{
    for (size_t at = 0; at < count_of(program);) {
        struct instruction next = fetch(program, at);
        buffer_append(out, &(char){(char)(next.operation == ACCEPT_BYTE ? next.argument : 0)}, 1);
        at = next.operation == FORK ? next.argument : at + 1;
    }
}

static bool is_one_of(uint8_t byte, const char *bytes)
{
    return byte != 0 && strchr(bytes, byte);
}

static bool is_in_set(enum byte_set set, uint8_t byte)
{
    switch (set) {
    case BYTES_ANY:
        return byte != '\n';
    case BYTES_NOT_SLASH:
        return byte != '\n' && byte != '/';
    case BYTES_NOT_DOT:
        return byte != '\n' && byte != '.';
    case BYTES_HEX:
        return hex_value((char)byte) >= 0;
    default:
        return character_is_alphanumeric((char)byte) || is_one_of(byte, "-._~,") ||
               (set == BYTES_NAMED && byte == '=') ||
               (set == BYTES_RESERVED && is_one_of(byte, ":/?#[]@!$&'()*+;="));
    }
}

/* The addresses that the paths have reached at one place in the text. */
struct paths {
    size_t count;
    uint64_t seen[AUTOMATON_MAX_INSTRUCTIONS / 64];
    uint16_t addresses[AUTOMATON_MAX_INSTRUCTIONS];
};

static bool has_path(const struct paths *paths, size_t address)
{
    return paths->seen[address / 64] >> address % 64 & 1;
}

static void add_path(struct paths *paths, size_t address)
{
    if (has_path(paths, address))
        return;
    paths->seen[address / 64] |= UINT64_C(1) << address % 64;
    paths->addresses[paths->count++] = (uint16_t)address;
}

static void clear_paths(struct paths *paths, struct text program)
{
    paths->count = 0;
    memset(paths->seen, 0, (count_of(program) / 64 + 1) * sizeof *paths->seen);
}

/* Follows the forks and jumps in `now`, and puts the paths that accept `byte` in `next`. A byte of
 * -1 stands for the end of the text. */
static void advance(struct text program, struct paths *now, int byte, struct paths *next)
{
    clear_paths(next, program);
    for (size_t i = 0; i < now->count; i++) {
        size_t at = now->addresses[i];
        if (at == count_of(program))
            continue;
        struct instruction instruction = fetch(program, at);
        if (instruction.operation == FORK)
            add_path(now, at + 1);
        if (instruction.operation == FORK || instruction.operation == JUMP)
            add_path(now, instruction.argument);
        else if (instruction.operation == ACCEPT_BYTE
                     ? byte == (int)instruction.argument
                     : byte >= 0 && is_in_set(instruction.argument, (uint8_t)byte))
            add_path(next, at + 1);
    }
}

bool automaton_matches(struct text program, struct text text)
{
    /* Most patterns start with a long literal, which needs only one path. */
    size_t at = 0;
    for (; at < count_of(program) && fetch(program, at).operation == ACCEPT_BYTE; at++)
        if (at == text.length || (uint8_t)text.bytes[at] != fetch(program, at).argument)
            return false;

    struct paths both[2], *now = &both[0], *next = &both[1];
    clear_paths(now, program);
    add_path(now, at);
    for (; at < text.length && now->count > 0; at++) {
        advance(program, now, (uint8_t)text.bytes[at], next);
        struct paths *spent = now;
        now = next;
        next = spent;
    }
    advance(program, now, -1, next);
    return has_path(now, count_of(program));
}
