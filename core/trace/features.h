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

// NULL for a structure that is not in the table.
const uf_feature_info *uf_feature_find(uint32_t structure_type);

#endif
