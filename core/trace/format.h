// The numbers of the file format. docs/format.md says what they mean.
#ifndef UF_TRACE_FORMAT_H
#define UF_TRACE_FORMAT_H

#include <stdint.h>

enum { UF_FORMAT_VERSION = 1, UF_LOWEST_READER = 1 };

// A skippable zstd frame. Its line ends show a transfer in text mode.
#define UF_SIGNATURE "U*M\x18\x0c\0\0\0unfuse\r\n\x1a\n\0\xff"
enum { UF_SIGNATURE_SIZE = 20, UF_LABEL_SIZE = 32 };

typedef enum uf_frame_kind {
    UF_FRAME_LOG = 1, // the header, declarations and events
    UF_FRAME_GRAPH,
    UF_FRAME_COMMANDS,
    UF_FRAME_DATA,
    UF_FRAME_PAGE,
    UF_FRAME_INDEX,
    UF_FRAME_END,
} uf_frame_kind;

typedef enum uf_record_type {
    UF_RECORD_HEADER = 1,
    UF_RECORD_BUILD,
    UF_RECORD_DEVICE,
    UF_RECORD_BACKEND,
    UF_RECORD_BUFFER,
    UF_RECORD_MODEL,
    UF_RECORD_PIPELINE,
    UF_RECORD_REMARK,
    UF_RECORD_EVENT = 16, // plus a uf_event_kind
    UF_RECORD_GRAPH = 40,
    UF_RECORD_TENSOR,
    UF_RECORD_PAGE,
    UF_RECORD_INDEX,
    UF_RECORD_COMMAND = 48, // plus a uf_command_kind
} uf_record_type;

// Limits. The writer stops at them and the reader refuses what is past them.
enum {
    UF_MAX_FRAME = 32 << 20,
    UF_MAX_LOG_RATIO = 32, // of a frame's content to its size in the file
    UF_MAX_LIST_RATIO = 256,
    UF_MAX_NAME = 1024,
    UF_MAX_TEXT = 128 << 10,
    UF_MAX_WORDS = 65536,  // of a command line
    UF_MAX_ENTRIES = 4096, // in the short lists of one record
    UF_MAX_DEVICES = 256,
    UF_MAX_BACKENDS = 65536,
    UF_MAX_BUFFERS = 1 << 20,
    UF_MAX_MODELS = 4096,
    UF_MAX_PIPELINES = 65536,
    UF_MAX_REMARKS = 4096,
    UF_MAX_DECLARED_BYTES = 32 << 20,
    UF_MAX_TENSORS = 1 << 18,
    UF_MAX_GRAPHS = 1 << 24,
    UF_MAX_OPEN_GRAPHS = 256,
    UF_MAX_STEP_EVENTS = 1 << 20,
    UF_MAX_STEP_COMMANDS = 1 << 20,
    UF_MAX_STEP_MEMORY = 128 << 20, // decoded names, bytes and command lists
    UF_MAX_THREADS = 4096,
    UF_PAGE_STEPS = 1024,
};

// Of any size, offset, stride or number of elements, so that sums of them cannot overflow.
#define UF_MAX_SIZE (UINT64_C(1) << 48)

#endif
