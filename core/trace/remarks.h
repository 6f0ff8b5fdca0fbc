// The remarks that say that graphs of a run are missing from its trace. A verdict on such a trace
// is never clean. Traces hold these words, so they must not change.
#ifndef UF_TRACE_REMARKS_H
#define UF_TRACE_REMARKS_H

#define UF_REMARK_STOPPED "recording stopped before the program did: " // and the reason
#define UF_REMARK_NESTED "a graph was computed inside another one, and is not recorded"
#define UF_REMARK_SECOND_GGML "the program uses a second copy of ggml, which is not recorded"

#endif
