// What the worker's and the parent's sides agree on.
//
// The layer writes to standard output and not to a file of its own, because it would truncate that
// file for every VkInstance, and one worker can have several.
#ifndef UF_VALIDATION_LOG_H
#define UF_VALIDATION_LOG_H

#define UF_LOG_VARIABLE "UNFUSE_VALIDATION_LOG"
#define UF_LOG_MARK "unfuse graph "
// Followed by the first node, their number and the kernel; no nodes once they have finished.
#define UF_LOG_NODES "unfuse nodes "

#endif
