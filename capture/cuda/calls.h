// The calls that are watched: the handler, the suffix of the variant whose stream 0 is the
// thread's own (or NONE), and the name. An API with the same signatures, as HIP has, is one more
// column of names and one more cuda_api.
#ifndef UF_CAPTURE_CUDA_CALLS_H
#define UF_CAPTURE_CUDA_CALLS_H

#define CUDA_CALLS(X)                                                                              \
    X(count_devices, NONE, cudaGetDeviceCount)                                                     \
    X(set_device, NONE, cudaSetDevice)                                                             \
    X(allocate, NONE, cudaMalloc)                                                                  \
    X(allocate, NONE, cudaMallocManaged)                                                           \
    X(allocate, NONE, cudaMallocHost)                                                              \
    X(allocate, NONE, cudaHostAlloc)                                                               \
    X(release, NONE, cudaFree)                                                                     \
    X(release, NONE, cudaFreeHost)                                                                 \
    X(pin, NONE, cudaHostRegister)                                                                 \
    X(release, NONE, cudaHostUnregister)                                                           \
    X(reserve, NONE, cuMemAddressReserve)                                                          \
    X(unreserve, NONE, cuMemAddressFree)                                                           \
    X(map, NONE, cuMemMap)                                                                         \
    X(unmap, NONE, cuMemUnmap)                                                                     \
    X(launch, PTSZ, cudaLaunchKernel)                                                              \
    X(launch_handle, PTSZ, __cudaLaunchKernel)                                                     \
    X(launch_cooperative, PTSZ, cudaLaunchCooperativeKernel)                                       \
    X(launch_configured, PTSZ, cudaLaunchKernelExC)                                                \
    X(copy, PTDS, cudaMemcpy)                                                                      \
    X(copy_async, PTSZ, cudaMemcpyAsync)                                                           \
    X(copy_peer, NONE, cudaMemcpyPeerAsync)                                                        \
    X(copy_rows, PTSZ, cudaMemcpy2DAsync)                                                          \
    X(copy_volume, PTSZ, cudaMemcpy3DPeerAsync)                                                    \
    X(fill, PTDS, cudaMemset)                                                                      \
    X(fill_async, PTSZ, cudaMemsetAsync)                                                           \
    X(blas_set_stream, NONE, cublasSetStream_v2)                                                   \
    X(blas_destroy, NONE, cublasDestroy_v2)                                                        \
    X(gemm, NONE, cublasSgemm_v2)                                                                  \
    X(gemm_strided, NONE, cublasSgemmStridedBatched)                                               \
    X(gemm_listed, NONE, cublasSgemmBatched)                                                       \
    X(gemm_typed, NONE, cublasGemmEx)                                                              \
    X(gemm_typed_strided, NONE, cublasGemmStridedBatchedEx)                                        \
    X(gemm_typed_listed, NONE, cublasGemmBatchedEx)                                                \
    X(solve_listed, NONE, cublasStrsmBatched)                                                      \
    X(stream_create, NONE, cudaStreamCreateWithFlags)                                              \
    X(stream_create, NONE, cudaStreamCreateWithPriority)                                           \
    X(stream_destroy, NONE, cudaStreamDestroy)                                                     \
    X(stream_wait_event, PTSZ, cudaStreamWaitEvent)                                                \
    X(stream_done, PTSZ, cudaStreamSynchronize)                                                    \
    X(stream_done, PTSZ, cudaStreamQuery)                                                          \
    X(device_done, NONE, cudaDeviceSynchronize)                                                    \
    X(event_record, PTSZ, cudaEventRecord)                                                         \
    X(event_record, PTSZ, cudaEventRecordWithFlags)                                                \
    X(event_done, NONE, cudaEventSynchronize)                                                      \
    X(event_done, NONE, cudaEventQuery)                                                            \
    X(event_destroy, NONE, cudaEventDestroy)                                                       \
    X(capture_begin, PTSZ, cudaStreamBeginCapture)                                                 \
    X(capture_end, PTSZ, cudaStreamEndCapture)                                                     \
    X(graph_derive, NONE, cudaGraphClone)                                                          \
    X(graph_derive, NONE, cudaGraphInstantiate)                                                    \
    X(graph_derive, NONE, cudaGraphInstantiateWithFlags)                                           \
    X(graph_derive, PTSZ, cudaGraphInstantiateWithParams)                                          \
    X(graph_update, NONE, cudaGraphExecUpdate)                                                     \
    X(graph_edit, NONE, cudaGraphKernelNodeSetParams)                                              \
    X(graph_edit, NONE, cudaGraphExecKernelNodeSetParams)                                          \
    X(graph_launch, PTSZ, cudaGraphLaunch)                                                         \
    X(graph_destroy, NONE, cudaGraphDestroy)                                                       \
    X(graph_destroy, NONE, cudaGraphExecDestroy)

#endif
