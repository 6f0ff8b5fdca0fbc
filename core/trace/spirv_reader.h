// Walks the instructions of a SPIR-V module. It takes any bytes, at any alignment.
#ifndef UF_TRACE_SPIRV_READER_H
#define UF_TRACE_SPIRV_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UF_SPIRV_MAGIC = 0x07230203 };

// The opcodes that unfuse looks at.
enum {
    SPV_OP_NAME = 5,
    SPV_OP_CAPABILITY = 17,
    SPV_OP_TYPE_VOID = 19,
    SPV_OP_TYPE_INT = 21,
    SPV_OP_TYPE_VECTOR = 23,
    SPV_OP_TYPE_ARRAY = 28,
    SPV_OP_TYPE_RUNTIME_ARRAY = 29,
    SPV_OP_TYPE_STRUCT = 30,
    SPV_OP_TYPE_POINTER = 32,
    SPV_OP_TYPE_FORWARD_POINTER = 39,
    SPV_OP_CONSTANT = 43,
    SPV_OP_SPEC_CONSTANT = 50,
    SPV_OP_FUNCTION = 54,
    SPV_OP_FUNCTION_PARAMETER = 55,
    SPV_OP_FUNCTION_CALL = 57,
    SPV_OP_VARIABLE = 59,
    SPV_OP_LOAD = 61,
    SPV_OP_STORE = 62,
    SPV_OP_COPY_MEMORY = 63,
    SPV_OP_ACCESS_CHAIN = 65,
    SPV_OP_IN_BOUNDS_ACCESS_CHAIN = 66,
    SPV_OP_DECORATE = 71,
    SPV_OP_MEMBER_DECORATE = 72,
    SPV_OP_COPY_OBJECT = 83,
    SPV_OP_CONVERT_PTR_TO_U = 117,
    SPV_OP_CONVERT_U_TO_PTR = 120,
    SPV_OP_BITCAST = 124,
    SPV_OP_I_ADD = 128,
    SPV_OP_I_SUB = 130,
    SPV_OP_SELECT = 169,
    SPV_OP_BITWISE_OR = 197,
    SPV_OP_BITWISE_AND = 199,
    SPV_OP_PHI = 245,
    SPV_OP_RETURN_VALUE = 254,
};

// A cursor. A copy goes on from the same instruction.
typedef struct uf_spirv_reader {
    const char *at, *end; // the current instruction, and the end of the module
    uint32_t op, length;  // of the current instruction; the length is in words
    uint32_t id_count;    // the header's bound on ids
    bool malformed;       // an instruction had no length, or ran past the end
} uf_spirv_reader;

// Stands before the first instruction. False if the bytes have no SPIR-V header; the reader then
// yields nothing.
bool uf_spirv_open(uf_spirv_reader *reader, const void *code, size_t size);
// False at the end, or at a malformed instruction.
bool uf_spirv_next(uf_spirv_reader *reader);
// A word of the current instruction, whose first operand is word 1; 0 past its end.
uint32_t uf_spirv_word(const uf_spirv_reader *reader, size_t index);

#endif
