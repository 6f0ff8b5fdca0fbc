// Vulkan's feature structures. Each is a type, a chain pointer and then only VkBool32 members, so
// a count is all that it takes to record or rebuild one, also one newer than our headers.
#ifndef UF_TRACE_FEATURES_H
#define UF_TRACE_FEATURES_H

#include <stdint.h>

typedef struct uf_feature_info {
    uint32_t structure_type, count;
    const char *name; // after "VkPhysicalDevice"
} uf_feature_info;

enum { UF_FEATURE_VALUES_AT = 16 }; // the byte offset of the first member

// VkPipelineCreateFlags2CreateInfo, which is newer than some headers, and one of its flags.
typedef struct uf_pipeline_flags {
    uint32_t structure_type;
    const void *next;
    uint64_t flags;
} uf_pipeline_flags;

enum { UF_PIPELINE_FLAGS_TYPE = 1000470005 };
#define UF_PIPELINE_64_BIT_INDEXING (UINT64_C(1) << 43)

// NULL for a structure that is not in the table.
const uf_feature_info *uf_feature_find(uint32_t structure_type);

#endif
