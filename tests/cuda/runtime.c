// The rest of libcudart, as of CUDA 13. Streams and events are numbers.
#include "stand_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(misc-unused-parameters): the interface is CUDA's.

static const size_t memory_size = (size_t)16 << 30;
static int current_device;
static size_t handles = 2; // the default streams

SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(cudaSetDeviceFlags)
SUCCEEDS(cudaDeviceEnablePeerAccess)
SUCCEEDS(cudaDeviceDisablePeerAccess)
SUCCEEDS(cudaHostRegister)
SUCCEEDS(cudaHostUnregister)
SUCCEEDS(cudaStreamDestroy)
SUCCEEDS(cudaEventDestroy)

static int device_count(void)
{
    const char *count = getenv("TEST_CUDA_DEVICES");
    return count ? *count - '0' : 1;
}

// Defines a function whose answer goes to its first argument.
#define ANSWERS(name, type, value)                                                                 \
    int name(type *answer) /* NOLINT(bugprone-macro-parentheses) */                                \
    {                                                                                              \
        *answer = value;                                                                           \
        return SUCCESS;                                                                            \
    }

ANSWERS(cudaDriverGetVersion, int, 13010)
ANSWERS(cudaRuntimeGetVersion, int, 13000)
ANSWERS(cudaGetDeviceCount, int, device_count())
ANSWERS(cudaGetDevice, int, current_device)
ANSWERS(cudaDeviceGetAttribute, int, 1)
ANSWERS(cudaDeviceCanAccessPeer, int, 1)
ANSWERS(cudaStreamCreateWithFlags, size_t, ++handles)
ANSWERS(cudaEventCreateWithFlags, size_t, ++handles)

const char *cudaGetErrorString(void)
{
    return "an error of the stand-in";
}

int cudaSetDevice(int device)
{
    current_device = device;
    return SUCCESS;
}

// An H100, in the words of a cudaDeviceProp.
int cudaGetDeviceProperties(int *words, int device)
{
    enum { MEMORY = 72, SHARED = 74, WARP = 77, THREADS = 80, MAJOR = 90, PROCESSORS = 96 };
    enum { MOST_SHARED = 168, WORDS = 252 };
    memset(words, 0, WORDS * sizeof *words);
    snprintf((char *)words, 256, "Stand-in %d", device);
    memcpy(&words[MEMORY], &memory_size, sizeof memory_size);
    words[SHARED] = 48 << 10;
    words[WARP] = 32;
    words[THREADS] = 1024;
    words[MAJOR] = 9;
    words[PROCESSORS] = 132;
    words[MOST_SHARED] = 227 << 10;
    return SUCCESS;
}

int cudaDeviceGetPCIBusId(char *text, int size, int device)
{
    snprintf(text, (size_t)size, "0000:%02x:00.0", (unsigned)device + 1);
    return SUCCESS;
}

// Memory.

int cudaMemGetInfo(size_t *unused, size_t *total)
{
    *unused = *total = memory_size;
    return SUCCESS;
}

#define ALLOCATES(name)                                                                            \
    int name(void **start, size_t size)                                                            \
    {                                                                                              \
        *start = size <= memory_size ? stand_in_allocate(size) : NULL;                             \
        return *start ? SUCCESS : OUT_OF_MEMORY;                                                   \
    }
#define RELEASES(name)                                                                             \
    int name(const void *start)                                                                    \
    {                                                                                              \
        stand_in_issue("all free\n");                                                              \
        stand_in_release(start);                                                                   \
        return SUCCESS;                                                                            \
    }

ALLOCATES(cudaMalloc)
ALLOCATES(cudaMallocManaged)
ALLOCATES(cudaMallocHost)
ALLOCATES(cudaHostAlloc)
RELEASES(cudaFree)
RELEASES(cudaFreeHost)

int cudaHostGetDevicePointer(void **on_device, void *on_host)
{
    *on_device = on_host;
    return SUCCESS;
}

static const char *place(const void *address)
{
    return stand_in_place(address) ? stand_in_place(address) : "pageable";
}

static int copy(char *target, size_t target_pitch, const char *source, size_t source_pitch,
                size_t width, size_t height, size_t stream)
{
    bool runs = stand_in_issue("%zu copy %zu %s %s\n", stream, width * height, place(source),
                               place(target));
    for (size_t row = 0; runs && row < height; row++)
        memmove(target + row * target_pitch, source + row * source_pitch, width);
    return SUCCESS;
}

int cudaMemcpyAsync(void *target, const void *source, size_t size, int kind, size_t stream)
{
    return copy(target, 0, source, 0, size, 1, stream);
}

int cudaMemcpyPeerAsync(void *target, int to, const void *source, int from, size_t size,
                        size_t stream)
{
    return copy(target, 0, source, 0, size, 1, stream);
}

int cudaMemcpy2DAsync(void *target, size_t target_pitch, const void *source, size_t source_pitch,
                      size_t width, size_t height, int kind, size_t stream)
{
    return copy(target, target_pitch, source, source_pitch, width, height, stream);
}

int cudaMemcpy3DPeerAsync(void)
{
    return INVALID_VALUE;
}

static int fill(void *target, int value, size_t size, size_t stream)
{
    if (stand_in_issue("%zu fill %zu %s\n", stream, size, place(target)))
        memset(target, value, size);
    return SUCCESS;
}

int cudaMemsetAsync(void *target, int value, size_t size, size_t stream)
{
    return fill(target, value, size, stream);
}

int cudaMemset(void *target, int value, size_t size)
{
    return fill(target, value, size, 1);
}

// Order.

int cudaEventRecord(size_t event, size_t stream)
{
    stand_in_issue("%zu record %zu\n", stream, event);
    return SUCCESS;
}

int cudaStreamWaitEvent(size_t stream, size_t event)
{
    stand_in_issue("%zu follow %zu\n", stream, event);
    return SUCCESS;
}

int cudaStreamSynchronize(size_t stream)
{
    stand_in_issue("%zu wait\n", stream);
    return SUCCESS;
}

int cudaEventSynchronize(size_t event)
{
    stand_in_issue("host follow %zu\n", event);
    return SUCCESS;
}

int cudaDeviceSynchronize(void)
{
    stand_in_issue("all wait\n");
    return SUCCESS;
}

// A graph, executable or not, points to the lines that were captured.

static char **new_graph(char *lines)
{
    return memcpy(malloc(sizeof lines), &lines, sizeof lines);
}

static int destroy(char **graph)
{
    free(*graph);
    free(graph);
    return SUCCESS;
}

int cudaStreamBeginCapture(void)
{
    stand_in_begin_capture();
    return SUCCESS;
}

int cudaStreamIsCapturing(size_t stream, int *status)
{
    *status = stand_in_is_capturing();
    return SUCCESS;
}

int cudaStreamEndCapture(size_t stream, char ***graph)
{
    *graph = new_graph(stand_in_end_capture());
    return SUCCESS;
}

int cudaGraphInstantiate(char ***executable, char **graph)
{
    *executable = new_graph(strdup(*graph));
    return SUCCESS;
}

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

int cudaGraphExecUpdate(char **executable, char **graph)
{
    enum { OTHER_TOPOLOGY = 910 };
    if (count_lines(*executable) != count_lines(*graph))
        return OTHER_TOPOLOGY;
    if (strcmp(*executable, *graph) != 0)
        stand_in_issue("host update\n");
    free(*executable);
    *executable = strdup(*graph);
    return SUCCESS;
}

int cudaGraphLaunch(char **executable, size_t stream)
{
    stand_in_issue("%zu graph\n%s", stream, *executable);
    return SUCCESS;
}

int cudaGraphDestroy(char **graph)
{
    return destroy(graph);
}

int cudaGraphExecDestroy(char **executable)
{
    return destroy(executable);
}

// NOLINTEND(misc-unused-parameters)
